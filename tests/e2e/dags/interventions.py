"""DAGs for people to interfere with. A run's conf says what each try of `work` does."""

import time
from datetime import timedelta
from pathlib import Path

from any_airflow import AIRFLOW_3, DAG, AirflowFailException, BashOperator, EmptyOperator, PythonOperator


def work(ti, dag_run):
    match dag_run.conf["tries"][ti.try_number - 1]:
        case "hangs":
            Path(dag_run.conf["hanging"]).touch()
            time.sleep(600)
        case "raises":
            raise KeyError(f"try {ti.try_number}")
        case "gives up":
            raise AirflowFailException("no use in trying again")


def scripted(**options):
    return PythonOperator(task_id="work", python_callable=work, owner="data", **options)


with DAG("plain", schedule=None, tags=["prod"], max_active_runs=50, max_active_tasks=50):
    scripted()

with DAG("retrying", schedule=None):
    scripted(retries=1, retry_delay=timedelta(0))

with DAG("patient", schedule=None):
    scripted(retries=1, retry_delay=timedelta(hours=1))

# Unlike a Python function, a command that is killed makes its task call the failure hook.
with DAG("shell", schedule=None):
    command = "touch {{ dag_run.conf.hanging }}; {{ 'sleep 600' if ti.try_number == 1 }}"
    BashOperator(task_id="work", bash_command=command, retry_delay=timedelta(0))

with DAG("chain", schedule=None):
    publish = EmptyOperator(task_id="publish")
    scripted() >> EmptyOperator(task_id="transform") >> publish
    publish >> EmptyOperator(task_id="tidy", trigger_rule="one_failed")

with DAG("timing_out", schedule=None, dagrun_timeout=timedelta(seconds=5)):
    scripted()

with DAG("unserved", schedule=None):
    scripted(executor="unserved")

with DAG("failing_fast", schedule=None, **{"fail_fast" if AIRFLOW_3 else "fail_stop": True}):

    def fail_beside_it(dag_run):
        while not Path(dag_run.conf["hanging"]).exists():
            time.sleep(0.2)
        raise KeyError("culprit")

    scripted()
    PythonOperator(task_id="culprit", python_callable=fail_beside_it)
