"""The self-alert: Windsock notifies people when it has been unable to do its job, and when it works again."""

from airflow_windsock.engine.self_alert.monitor import Monitor

__all__ = ["Monitor"]
