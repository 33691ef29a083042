"""DAGs whose runs are left in every state that Airflow's migration to 3.4 rewrites."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from any_airflow import DAG, BashOperator, EmptyOperator, task

HOME = Path(os.environ["AIRFLOW_HOME"])
ONE_RETRY = {"retries": 1, "retry_delay": timedelta(0)}


def fail_until_repaired():
    if not (HOME / "repaired").exists():
        raise ConnectionError("the warehouse refused")


def wait_until_paused():
    """The retry of a paused DAG stays pending."""
    while not (HOME / "paused").exists():
        time.sleep(0.2)


for dag_id in ("broken", "last_before", "first_after"):
    with DAG(dag_id, schedule=None):
        task(fail_until_repaired, task_id="work")() >> EmptyOperator(task_id="publish")

with DAG("retry_fails", schedule=None):

    @task(**ONE_RETRY)
    def work():
        wait_until_paused()
        raise ConnectionError("the warehouse refused")

    work()

with DAG("retry_succeeds", schedule=None):

    @task(**ONE_RETRY)
    def work(ti):
        wait_until_paused()
        if ti.try_number == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    work()

with DAG("marked", schedule=None):
    task(fail_until_repaired, task_id="work", retries=1, retry_delay=timedelta(days=1))()

with DAG("mapped", schedule=None):

    @task
    def work(item):
        if item == "bad":
            fail_until_repaired()

    work.expand(item=["good", "bad"])

with DAG("pooled", schedule=None):
    BashOperator(task_id="work", bash_command="true", pool="shut")
