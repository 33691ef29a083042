"""Imports the names that a DAG file needs from where this Airflow keeps them."""

from airflow.timetables.interval import DeltaDataIntervalTimetable

from airflow_windsock.host.version import is_airflow_3

if is_airflow_3():
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, task
else:
    from airflow.decorators import task  # type: ignore[no-redef]
    from airflow.models import DAG
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor

__all__ = ["DAG", "DeltaDataIntervalTimetable", "ExternalTaskSensor", "TriggerDagRunOperator", "task"]
