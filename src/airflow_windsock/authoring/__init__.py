"""What a DAG file imports."""

from airflow_windsock.authoring.callbacks import notify

__all__ = ["notify"]
