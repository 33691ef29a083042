"""Copy a failure out of Airflow's objects into a snapshot, reading plain columns only."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timezone
from signal import Signals
from typing import TYPE_CHECKING, Any

from airflow_windsock.base.guard import never_raises
from airflow_windsock.host import masking
from airflow_windsock.ingest.error_text import storable
from airflow_windsock.ingest.snapshot import MAX_NAME, UNSTORABLE, Snapshot

if TYPE_CHECKING:  # a failing task would wait for these imports
    from airflow_windsock.host.log_parsing import LogEnding
    from airflow_windsock.model.events import Cause

# By name, because these classes move between Airflow's modules.
_EXCEPTION_CAUSES: dict[str, Cause] = {
    "AirflowTaskTimeout": "timeout",
    "AirflowSensorTimeout": "timeout",
    "TaskDeferralTimeout": "timeout",
    "TaskDeferralError": "trigger",
    "AirflowTaskTerminated": "killed",
}
# Where no exception was raised, Airflow passes a remark of its own.
_REMARK_CAUSES: dict[str, Cause] = {
    "state was manually set": "manual",
}
_RUN_TIMEOUTS = ("timed_out", "")  # before Airflow 3.2 the listener is given no reason for a timeout


def failed_try(task_instance: Any, error: object, notify: tuple[str, ...] = ()) -> Snapshot:
    text, error_type, cause = _explain(error)
    region_id = getattr(task_instance, "region_id", None)
    return Snapshot(
        kind="task",
        dag_id=task_instance.dag_id,
        run_id=task_instance.run_id,
        task_id=task_instance.task_id,
        map_index=-1 if task_instance.map_index is None else task_instance.map_index,
        attempt=task_instance.try_number,
        at=datetime.now(timezone.utc),
        error=text,
        error_type=error_type,
        cause=cause,
        notify=notify,
        region_id=str(region_id) if region_id else None,
        region_index=getattr(task_instance, "region_index", None),
    )


def failed_run(
    dag_id: str, run_id: str, clear_number: int | None, reason: str | None, notify: tuple[str, ...] = ()
) -> Snapshot:
    return Snapshot(
        kind="dag",
        dag_id=dag_id,
        run_id=run_id,
        attempt=(clear_number or 0) + 1,
        at=datetime.now(timezone.utc),
        cause="timeout" if reason in _RUN_TIMEOUTS else _remark_cause(reason or ""),
        notify=notify,
    )


def explain_ending(ending: LogEnding, secrets: Iterable[str] = ()) -> tuple[str | None, str, Cause]:
    """The text, type and cause that a log shows, in the words that a hook would have used."""
    from airflow_windsock.host.log_parsing import Raised

    if isinstance(ending, Raised):
        error_type = UNSTORABLE.sub("", ending.type[:MAX_NAME])
        text = mask_and_truncate(f"{error_type}: {ending.message}" if ending.message else error_type, secrets)
        return text, error_type, _EXCEPTION_CAUSES.get(error_type, "exception")
    if ending.code >= 0:
        return f"exited with code {ending.code}; no exception was captured", "Exited", "unknown"
    name = next((each.name for each in Signals if each == -ending.code), f"signal {-ending.code}")
    return f"killed by {name}; no exception was captured", "Killed", "killed"


def _explain(error: object) -> tuple[str | None, str | None, Cause | None]:
    """The error's text, its type and the failure's cause, as far as they are known."""
    if isinstance(error, BaseException):
        error_type = type(error).__name__[:MAX_NAME]
        return _describe(error, error_type), error_type, _exception_cause(error)
    remark = str(error or "")
    # Of a remark, a reader can use only the executor's own account, such as why a pod died.
    return mask_and_truncate(remark.partition(" Extra info: ")[2]), None, _remark_cause(remark)


def _exception_cause(error: BaseException) -> Cause:
    names = (base.__name__ for base in type(error).__mro__)
    return next((_EXCEPTION_CAUSES[name] for name in names if name in _EXCEPTION_CAUSES), "exception")


def _remark_cause(remark: str) -> Cause | None:
    return next((cause for phrase, cause in _REMARK_CAUSES.items() if phrase in remark), None)


def _describe(error: BaseException, error_type: str) -> str:
    with never_raises("read this error's text"):
        if message := str(error):
            return mask_and_truncate(f"{error_type}: {message}") or error_type
    return error_type


def mask_and_truncate(text: str, more_secrets: Iterable[str] = ()) -> str | None:
    """The text masked and cut to size, in that order: half of a secret would not be recognised."""
    return storable(masking.mask(text, more_secrets)) if text else None
