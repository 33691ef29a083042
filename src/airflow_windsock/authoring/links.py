"""Provides the plugin's macros and task link. Every task process loads this, so its imports are lazy."""

from typing import Any


def log_url(ti: Any) -> str:
    """Return the URL of a task instance's log, as in `{{ macros.windsock.log_url(ti) }}`."""
    from airflow_windsock.host import task_context

    return task_context.log_url(ti)


def alerts_url(ti: Any) -> str:
    """Return the URL of a task's alerts, as in `{{ macros.windsock.alerts_url(ti) }}`."""
    from airflow_windsock.host.urls import Pages

    return Pages.current().alerts_of(ti.dag_id, ti.task_id)


class AlertsLink:
    """A link from every task to its alerts. It is global, so unlike an operator's own it costs no XCom.

    Airflow needs no base class here, and `BaseOperatorLink` would be one more import for every task.
    """

    name = "Windsock alerts"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return alerts_url(ti_key)
