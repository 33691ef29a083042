"""DAGs that are in trouble without failing, until the file `gate` appears in Airflow's home."""

import os
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from any_airflow import DAG, Asset, BashOperator, EmptyOperator, PythonOperator

START = datetime(2026, 1, 1, tzinfo=timezone.utc)


def wait_at_the_gate():
    while not Path(os.environ["AIRFLOW_HOME"], "gate").exists():
        time.sleep(0.5)


with DAG("blocked", schedule=timedelta(seconds=15), start_date=START, catchup=False, max_active_runs=1):
    PythonOperator(task_id="wait", python_callable=wait_at_the_gate)

with DAG("overdue", schedule=None):
    PythonOperator(task_id="wait", python_callable=wait_at_the_gate) >> EmptyOperator(task_id="post")

with DAG("pooled", schedule=None):
    BashOperator(task_id="load", bash_command="true", pool="shut", outlets=[Asset("s3://lake/orders")])

with DAG("fragile", schedule=None, max_consecutive_failed_dag_runs=1):
    BashOperator(task_id="load", bash_command="false")

with DAG("healthy", schedule=timedelta(seconds=15), start_date=START, catchup=False):
    EmptyOperator(task_id="load")

with DAG("healthy_cron", schedule="* * * * *", start_date=START, catchup=False, is_paused_upon_creation=True):
    EmptyOperator(task_id="load")

with DAG("resting", schedule="* * * * *", start_date=START, catchup=False, is_paused_upon_creation=True):
    EmptyOperator(task_id="load")
