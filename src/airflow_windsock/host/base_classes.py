"""Imports the base classes of Windsock's hook, operators and sensor from where this Airflow keeps them."""

from airflow_windsock.host.version import airflow_version, is_airflow_3

if is_airflow_3():
    from airflow.sdk import BaseOperator, BaseSensorOperator
else:
    from airflow.models import BaseOperator
    from airflow.sensors.base import BaseSensorOperator

if airflow_version() >= (3, 1):
    from airflow.sdk import BaseHook
else:
    from airflow.hooks.base import BaseHook

__all__ = ["BaseHook", "BaseOperator", "BaseSensorOperator"]
