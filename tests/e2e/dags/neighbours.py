"""Two teams' DAGs that fail, each in words of its own, and one that fails until a test fixes it."""

import os
from pathlib import Path

from any_airflow import DAG, EmptyOperator, PythonOperator


def fail(message):
    raise ValueError(message)


def load_once_fixed():
    if not Path(os.environ["AIRFLOW_HOME"], "fixed").exists():
        fail("the source is down")


with DAG("etl", schedule=None, default_args={"owner": "data"}):
    markup = "<img src=x onerror=\"document.title='hacked'\"> is no <b>number</b>"
    PythonOperator(task_id="load", python_callable=fail, op_args=[markup])

with DAG("payroll", schedule=None, default_args={"owner": "treasury"}, tags=["confidential"]):
    PythonOperator(task_id="pay_bonuses", python_callable=fail, op_args=["the salary is too high"])

with DAG("orders", schedule=None):
    load = PythonOperator(task_id="load", python_callable=load_once_fixed)
    EmptyOperator(task_id="prepare") >> load >> EmptyOperator(task_id="report")
