"""The self-alert notifies people when Windsock cannot do its job, and again when it has recovered."""

from airflow_windsock.engine.self_alert.monitor import Monitor

__all__ = ["Monitor"]
