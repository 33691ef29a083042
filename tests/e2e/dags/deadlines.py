"""DAGs that miss a deadline by failing or by waiting, and sensors that give up their slot between pokes."""

import os
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from any_airflow import DAG, Asset, BashOperator, PythonOperator, PythonSensor

LEDGER = Asset("s3://lake/ledger")


def fail_unless_configured(dag_run):
    if not dag_run.conf.get("succeed"):
        raise KeyError("total")


def fail_at_the_signal():
    while not Path(os.environ["AIRFLOW_HOME"], "signal").exists():
        time.sleep(0.5)
    raise KeyError("total")


def fail_at_the_signal_or_poke_again():
    if Path(os.environ["AIRFLOW_HOME"], "stop_poking").exists():
        raise ConnectionError("the vendor hung up")
    return False


with DAG("report_early", schedule=None):
    PythonOperator(task_id="build", python_callable=fail_unless_configured)

with DAG("report_late", schedule=None):
    PythonOperator(task_id="build", python_callable=fail_at_the_signal)

with DAG("report_timed_out", schedule=None, dagrun_timeout=timedelta(seconds=5)):
    BashOperator(task_id="build", bash_command="true", pool="closed")

with DAG("ledger", schedule=None):
    BashOperator(task_id="build", bash_command="true", outlets=[LEDGER])

with DAG("ledger_summary", schedule=[LEDGER], start_date=datetime(2025, 1, 1, tzinfo=timezone.utc)):
    BashOperator(task_id="build", bash_command="true")

with DAG("poking", schedule=None):
    poking = {"mode": "reschedule", "poke_interval": 8, "python_callable": fail_at_the_signal_or_poke_again}
    PythonSensor(task_id="last_try", **poking)
    PythonSensor(task_id="retried", retries=1, retry_delay=timedelta(seconds=1), **poking)
