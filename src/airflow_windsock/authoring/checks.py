"""Lets a data check raise and clear an alert, without failing its task."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from airflow_windsock.alerts.rules import Severity
from airflow_windsock.host import task_context
from airflow_windsock.host.ingest import workers_have_database
from airflow_windsock.listeners import capture, client
from airflow_windsock.listeners.findings import Finding, check_terms
from airflow_windsock.listeners.guard import harmless

log = logging.getLogger(__name__)

TIMEOUT = 5
PAUSES = (1, 3)  # between attempts: unlike a failure, a finding that is lost is not found later


def raise_alert(
    check: str,
    message: object = "",
    *,
    severity: Severity = "warning",
    notify: str | Iterable[str] = (),
    context: Mapping[str, Any] | None = None,
) -> bool:
    """Open this DAG's alert for `check`, or add to it. Returns whether Windsock has stored that.

    Raises only ValueError, for a wrong name or severity. Outside a task's own code, pass its `context`.
    """
    receivers = receivers_of(notify)
    check_terms(check, str(severity), receivers)
    return _report(context, check, severity, message, receivers)


def clear_alert(check: str, *, context: Mapping[str, Any] | None = None) -> bool:
    """Close this DAG's alert for `check` as recovered, if one is open. Otherwise like `raise_alert`."""
    check_terms(check, None, ())
    return _report(context, check, None, None, ())


def receivers_of(notify: str | Iterable[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys([notify] if isinstance(notify, str) else notify or ()))


def _report(
    context: Mapping[str, Any] | None,
    check: str,
    severity: Severity | None,
    message: object,
    notify: tuple[str, ...],
) -> bool:
    action = f"{'raise' if severity else 'clear'} the alert of check {check!r}"
    with harmless(action):
        text = None if message is None else capture.fit(str(message))
        context = context or task_context.current_context()
        finding = Finding(check=check, severity=severity, message=text, notify=notify, **_labels(context))
        log.info("Check %r %s.", check, f"failed: {text or 'no message'}" if severity else "passed")
        try:
            _send(finding)
        except client.IngestError as error:
            log.warning("Windsock could not %s: %s", action, error)
        else:
            return True
    return False


def _labels(context: Mapping[str, Any]) -> dict[str, Any]:
    ti, task, run = context["ti"], context["task"], context["dag_run"]
    return {
        "at": datetime.now(timezone.utc),
        "dag_id": ti.dag_id,
        "run_id": ti.run_id,
        "run_at": task_context.run_at(run),
        "run_type": getattr(run.run_type, "value", run.run_type),
        "task_id": ti.task_id,
        "map_index": task_context.map_index(ti),
        "attempt": ti.try_number,
        "owners": tuple(filter(None, map(str.strip, (task.owner or "").split(",")))),
        "tags": tuple(sorted(context["dag"].tags or ())),
        "pool": task.pool,
        "queue": task.queue,
        "operator": task.task_type,
    }


def _send(finding: Finding) -> None:
    body = finding.to_json().encode()
    for pause in PAUSES:
        with suppress(client.IngestError):
            return client.post(body, TIMEOUT)
        if workers_have_database():  # an Airflow 2 worker need not reach the webserver
            from airflow_windsock.installation import Installation

            return Installation.locate().add_finding(finding, migrate=False)
        time.sleep(pause)
    return client.post(body, TIMEOUT)
