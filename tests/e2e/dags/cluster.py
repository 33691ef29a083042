"""DAGs that fail on whichever worker runs them."""

import os
from pathlib import Path

from any_airflow import DAG, PythonOperator


def load():
    raise RuntimeError(f"failed in {Path(os.environ['AIRFLOW_HOME']).name}")


for dag_id in ("orders_etl", "billing_sync"):
    with DAG(dag_id, schedule=None):
        PythonOperator(task_id="load", python_callable=load)
