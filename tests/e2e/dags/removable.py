"""A DAG named after its file, for tests that copy, break and delete that file."""

from pathlib import Path

from any_airflow import DAG, EmptyOperator

with DAG(Path(__file__).stem, schedule=None):
    EmptyOperator(task_id="work")
