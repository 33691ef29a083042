"""DAGs that are only ever serialized, for what a message says about a failure's surroundings."""

from datetime import datetime, timezone

from any_airflow import AIRFLOW_3, DAG, BashOperator

if AIRFLOW_3:
    from airflow.sdk import Asset
else:
    from airflow.datasets import Dataset as Asset

ORDERS, RAW = Asset("orders"), Asset("raw")

with DAG("etl", schedule=None, params={"runbook": "https://wiki.example.com/etl"}):
    extract = BashOperator(task_id="extract", bash_command="true", outlets=[RAW])
    load = BashOperator(task_id="load", bash_command="true", email="a@example.com, b@example.com")
    quiet = BashOperator(
        task_id="quiet", bash_command="true", email=["a@example.com"], email_on_failure=False
    )
    mapped = BashOperator.partial(task_id="mapped", email=("c@example.com",)).expand(bash_command=["true"])
    extract >> load >> BashOperator(task_id="publish", bash_command="true", outlets=[ORDERS])

for dag_id, asset in (("report", ORDERS), ("audit", RAW)):
    with DAG(dag_id, schedule=[asset], start_date=datetime(2026, 1, 1, tzinfo=timezone.utc)):
        BashOperator(task_id="work", bash_command="true")
