"""The plugin's macros and its link on every task. Each task process imports this, so it imports on use."""

from typing import Any


def log_url(ti: Any) -> str:
    """The address of a task instance's log, as in `{{ macros.windsock.log_url(ti) }}`."""
    from airflow_windsock.host import task_context

    return task_context.log_url(ti)


def alerts_url(ti: Any) -> str:
    """The address of a task's alerts, as in `{{ macros.windsock.alerts_url(ti) }}`."""
    from airflow_windsock.host.urls import Pages

    return Pages.current().alerts_of(ti.dag_id, ti.task_id)


class AlertsLink:
    """The server works out a global link when it is asked. Only an operator's own links cost an XCom.

    Airflow needs no base class here, and `BaseOperatorLink` would be one more import for every task.
    """

    name = "Windsock alerts"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return alerts_url(ti_key)
