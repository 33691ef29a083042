"""Finds a trigger's own exception, which Airflow logs and replaces with "Trigger failure"."""

from dataclasses import replace

from airflow_windsock.reasons.lines import plain_lines
from airflow_windsock.reasons.model import FailedTry, Reason, hookimpl
from airflow_windsock.reasons.output import before_task_failed
from airflow_windsock.reasons.tracebacks import last_traceback

_LOGGED = "Trigger failed:"


@hookimpl
def windsock_needs_log(failure: FailedTry) -> bool:
    # Python 3.11 and later print Airflow's enum by its name.
    return failure.error_type == "TaskDeferralError" and failure.message.endswith(
        ("Trigger failure", "TRIGGER_FAILURE")
    )


@hookimpl
def windsock_reason(failure: FailedTry) -> Reason | None:
    if not windsock_needs_log(failure):
        return None
    _, found, logged = "\n".join(before_task_failed(failure.log)).rpartition(_LOGGED)
    # Airflow joins the traceback's parts, which end in a newline, with another.
    traceback = last_traceback([line for line in plain_lines(logged) if line]) if found else None
    if traceback is None:
        return None
    reason = traceback.reason()
    return replace(
        reason, summary=f"trigger failed: {reason.summary}", cause="trigger", key=reason.key or reason.summary
    )
