"""Decides whether a DAG is known to be healthy, for the sensor and its trigger."""

import time
from http import HTTPStatus
from typing import TYPE_CHECKING

from airflow_windsock.authoring.errors import WindsockError, WindsockUnavailableError

if TYPE_CHECKING:
    from airflow_windsock.authoring.hook import WindsockHook

SEVERITIES = ("info", "warning", "critical")
MAX_LAG = 15  # seconds: an engine that is further behind may be about to open an alert
POLL = 1
BEHIND = "Windsock's engine is behind, so the DAG's state is not known yet."


def reason_to_wait(hook: "WindsockHook", dag_id: str, task_id: str | None, min_severity: str) -> str | None:
    """Return why to keep waiting, or None. Raises `WindsockError` if waiting cannot help, as for a login."""
    asked_at = time.monotonic()
    try:
        health = hook.get_health()
        if not health["engine_alive"]:
            return "Windsock's engine is not running, so the DAG's state is not known."
        if health["lag_seconds"] is None or health["lag_seconds"] > MAX_LAG:
            return BEHIND
        if reason := _open_alert(hook, dag_id, task_id, min_severity) or _unknown_id(hook, dag_id, task_id):
            return reason
        # The DAG may have failed a moment ago, as when its end is what started this sensor.
        return _open_alert(hook, dag_id, task_id, min_severity) if _catches_up(hook, asked_at) else BEHIND
    except WindsockUnavailableError as error:
        return str(error)


def _catches_up(hook: "WindsockHook", moment: float) -> bool:
    """Waits until the engine has counted all that came before `moment`. No two clocks are compared."""
    while (age := time.monotonic() - moment) <= MAX_LAG:
        lag = hook.get_health()["lag_seconds"]
        if lag is not None and lag <= age:
            return True
        time.sleep(POLL)
    return False


def _open_alert(hook: "WindsockHook", dag_id: str, task_id: str | None, min_severity: str) -> str | None:
    for alert in hook.list_alerts(dag_id=dag_id, task_id=task_id):
        if SEVERITIES.index(alert["severity"]) >= SEVERITIES.index(min_severity):
            return f"Alert {alert['id']} is open: {alert['title']}."
    return None


def _unknown_id(hook: "WindsockHook", dag_id: str, task_id: str | None) -> str | None:
    """Return a reason to wait if the DAG or task is unknown: a mistyped, new or broken one has no alerts."""
    try:
        is_removed = hook.get_dag(dag_id, task_id=task_id, period="24h")["removed"]
    except WindsockError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return str(error)
    return f"Airflow no longer has the DAG {dag_id}." if is_removed else None
