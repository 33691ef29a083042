"""A DAG whose only task fails."""

from any_airflow import DAG, BashOperator

with DAG("orders", schedule=None):
    BashOperator(task_id="load", bash_command="exit 1")
