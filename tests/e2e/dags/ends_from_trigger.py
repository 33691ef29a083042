"""Airflow refuses to import this DAG while any listener is registered."""

from datetime import timedelta

from any_airflow import DAG, TimeDeltaSensorAsync

with DAG("ends_from_trigger", schedule=None):
    TimeDeltaSensorAsync(task_id="wait", delta=timedelta(seconds=1), end_from_trigger=True)
