"""A DAG for each way in which an Airflow task can fail, and for each ending that is no failure."""

import os
import resource
import signal
import time
from datetime import timedelta

import airflow
import psutil
import requests
from any_airflow import (
    AIRFLOW_3,
    DAG,
    AirflowFailException,
    AirflowSkipException,
    BaseOperator,
    BashOperator,
    EmptyOperator,
    PythonOperator,
    PythonSensor,
    Variable,
    get_connection,
    task,
)
from failing_trigger import FailingTrigger
from packaging.version import Version

from airflow_windsock.authoring import notify

AT_ONCE = timedelta(0)


def one_task_dag(task_id="work", **options):
    """Make a DAG, named after the decorated function, whose only task runs it."""

    def define(function):
        with DAG(function.__name__, schedule=None) as dag:
            PythonOperator(task_id=task_id, python_callable=function, retry_delay=AT_ONCE, **options)
        return dag

    return define


with DAG("exception", schedule=None):

    @task
    def extract():
        raise KeyError("customer_id")

    extract() >> EmptyOperator(task_id="transform") >> EmptyOperator(task_id="publish")


@one_task_dag(retries=2)
def retries_spent():
    raise ConnectionError("the warehouse refused")


@one_task_dag(retries=2)
def fail_exception():
    raise AirflowFailException("no use in trying again")


@one_task_dag(execution_timeout=timedelta(seconds=1))
def execution_timeout():
    time.sleep(60)


with DAG("sensor_timeout", schedule=None):
    PythonSensor(task_id="work", python_callable=lambda: False, poke_interval=0.5, timeout=1)

with DAG("template_error", schedule=None):
    BashOperator(task_id="work", bash_command="echo {{ no_such_variable }}")


@one_task_dag(task_id="load")
def sigkill():
    os.kill(os.getpid(), signal.SIGKILL)


@one_task_dag()
def os_exit():
    os._exit(3)


@one_task_dag()
def abort():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()


# With the callback beside the listener, Airflow reports this one failure up to three times.
@one_task_dag(on_failure_callback=notify())
def lost_worker():
    """End the task, and stop the processes that would report its end, but not the scheduler above them."""
    supervised_twice = not AIRFLOW_3 and os.environ["AIRFLOW__CORE__EXECUTOR"] == "LocalExecutor"
    this = psutil.Process()
    # From Airflow 3.4, LocalExecutor reports a worker's death at once. Only a frozen one misses a heartbeat.
    lose = psutil.Process.suspend if Version(airflow.__version__).release >= (3, 4) else psutil.Process.kill
    for process in reversed(this.parents()[: 2 if supervised_twice else 1]):
        lose(process)
    this.kill()


class DeferToFailure(BaseOperator):
    def execute(self, context):
        self.defer(trigger=FailingTrigger(), method_name="execute")


with DAG("trigger_failed", schedule=None):
    DeferToFailure(task_id="work", retries=2, retry_delay=AT_ONCE)


@one_task_dag()
def huge_error():
    password = get_connection("crm").password
    raise ValueError(f"<!channel> could not log in with {password}: ".ljust(50_000, "x"))


with DAG("ten_map_indexes", schedule=None):

    @task
    def work(number):
        raise RuntimeError(f"item {number} is broken")

    work.expand(number=list(range(10)))


@one_task_dag()
def success():
    pass


@one_task_dag(retries=1)
def retry_then_success(ti):
    if ti.try_number == 1:
        raise ConnectionError("only the first time")


@one_task_dag()
def skip():
    raise AirflowSkipException("nothing to do")


with DAG("soft_fail", schedule=None):
    PythonSensor(task_id="work", python_callable=lambda: False, poke_interval=0.5, timeout=1, soft_fail=True)


@one_task_dag(task_id="call", retries=2)
def geo_lookup(ti, dag_run):
    if ti.try_number <= dag_run.conf["failing_tries"]:
        raise TimeoutError("the geocoder did not answer")


with DAG("feed_pull", schedule=None):

    @task
    def download(number):
        raise OSError(f"feed {number} is gone")

    download.expand(number=list(range(200)))


def push():
    raise PermissionError(f"the CRM refused {get_connection('crm').password}")


for dag_id in ("crm_sync", "crm_sync_again"):
    with DAG(dag_id, schedule=None):
        PythonOperator(task_id="push", python_callable=push)


@one_task_dag()
def refused_key():
    key = Variable.get("crm_api_key")
    query = {"user": key, "api_key": os.environ["CRM_LOGIN"], "page": 2}
    response = requests.Response()
    response.status_code, response.reason = 401, "Unauthorized"
    response.url = requests.Request("GET", "https://crm.invalid/v1", params=query).prepare().url
    response.raise_for_status()
