"""Imports the names that a DAG file needs from where this Airflow keeps them."""

from airflow_windsock.host.version import is_airflow_3

if is_airflow_3():
    from airflow.sdk import DAG, task
else:
    from airflow.decorators import task  # type: ignore[no-redef]
    from airflow.models import DAG

__all__ = ["DAG", "task"]
