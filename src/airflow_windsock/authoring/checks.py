"""Lets a data check raise and clear an alert, without failing its task."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from airflow_windsock.alerts.rules import Severity
from airflow_windsock.base.guard import never_raises
from airflow_windsock.host import task_context
from airflow_windsock.host.ingest import workers_have_database
from airflow_windsock.ingest import client
from airflow_windsock.ingest.check_results import CheckResult, find_mistakes
from airflow_windsock.ingest.error_text import mask_and_truncate

log = logging.getLogger(__name__)

TIMEOUT = 5
PAUSES = (1, 3)  # between attempts: unlike a failure, a lost check result cannot be recovered later


def raise_alert(
    check: str,
    message: object = "",
    *,
    severity: Severity = "warning",
    notify: str | Iterable[str] = (),
    context: Mapping[str, Any] | None = None,
) -> bool:
    """Open this DAG's alert for `check`, or add to it. Returns whether Windsock has stored that.

    Raises nothing. Outside a task's own code, pass its `context`.
    """
    with never_raises(f"raise the alert of check {check!r}"):
        return _report(context, check, severity or "warning", "" if message is None else message, notify)
    return False


def clear_alert(check: str, *, context: Mapping[str, Any] | None = None) -> bool:
    """Close this DAG's alert for `check` as recovered, if one is open. Otherwise like `raise_alert`."""
    with never_raises(f"clear the alert of check {check!r}"):
        return _report(context, check, None, "", ())
    return False


def _report(
    context: Mapping[str, Any] | None, check: str, severity: Severity | None, message: object, notify: Any
) -> bool:
    labels = _labels(context or task_context.current_context())
    arguments: dict[str, Any] = {"check": check, "severity": severity, "notify": _receivers(notify)}
    # A wrong argument may first show on the day the data is bad, so send the alert anyway and name it.
    mistakes = find_mistakes(**arguments)
    defaults = {"check": labels["task_id"], "severity": "warning", "notify": ()}
    arguments |= {name: defaults[name] for name in mistakes}
    text = mask_and_truncate("\n".join([str(message), *mistakes.values()]))
    check_result = CheckResult(message=text, **arguments, **labels)
    log.info("Check %r %s. %s", check_result.check, "failed" if severity else "passed", text or "")
    try:
        _send(check_result)
    except client.IngestError as error:
        log.warning("Windsock could not store the result of check %r: %s", check_result.check, error)
        return False
    return True


def _receivers(notify: object) -> object:
    if isinstance(notify, str):
        return (notify,) if notify else ()
    return tuple(notify) if isinstance(notify, Iterable) else notify or ()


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


def _send(check_result: CheckResult) -> None:
    body = check_result.to_json().encode()
    for pause in PAUSES:
        with suppress(client.IngestError):
            return client.post(body, TIMEOUT)
        if workers_have_database():  # an Airflow 2 worker need not reach the webserver
            from airflow_windsock.ingest.inbox import Inbox
            from airflow_windsock.installation import Installation

            return Inbox(Installation.locate(), migrate=False).add(check_result)
        time.sleep(pause)
    return client.post(body, TIMEOUT)
