"""Copies a failure out of Airflow's objects into a snapshot, reading plain columns only."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from airflow_windsock.base.guard import never_raises
from airflow_windsock.ingest.error_text import EXCEPTION_CAUSES, mask_and_truncate, mask_error, mask_output
from airflow_windsock.ingest.snapshot import MAX_BODY, MAX_NAME, Snapshot
from airflow_windsock.reasons.exception_chain import unwrap
from airflow_windsock.reasons.noise import without_noise

if TYPE_CHECKING:  # a failing task would wait for this import
    from airflow_windsock.model.events import Cause

# Where no exception was raised, Airflow passes a message of its own.
_MESSAGE_CAUSES: dict[str, Cause] = {
    "state was manually set": "manual",
}
_RUN_TIMEOUTS = ("timed_out", "")  # before Airflow 3.2 the listener is given no reason for a timeout


def failed_try(task_instance: Any, error: object, notify: tuple[str, ...] = ()) -> Snapshot:
    region_id = getattr(task_instance, "region_id", None)
    snapshot = Snapshot(
        kind="task",
        dag_id=task_instance.dag_id,
        run_id=task_instance.run_id,
        task_id=task_instance.task_id,
        map_index=-1 if task_instance.map_index is None else task_instance.map_index,
        attempt=task_instance.try_number,
        at=datetime.now(timezone.utc),
        notify=notify,
        region_id=str(region_id) if region_id else None,
        region_index=getattr(task_instance, "region_index", None),
    )
    if isinstance(error, BaseException):
        return _with_exception(snapshot, error)
    message = str(error or "")
    # Only the executor's part of Airflow's message helps a reader, such as why a pod died.
    remark = mask_and_truncate(message.partition(" Extra info: ")[2])
    return replace(snapshot, error=remark, cause=_message_cause(message))


def failed_run(
    dag_id: str, run_id: str, clear_number: int | None, reason: str | None, notify: tuple[str, ...] = ()
) -> Snapshot:
    return Snapshot(
        kind="dag",
        dag_id=dag_id,
        run_id=run_id,
        attempt=(clear_number or 0) + 1,
        at=datetime.now(timezone.utc),
        cause="timeout" if reason in _RUN_TIMEOUTS else _message_cause(reason or ""),
        notify=notify,
    )


def _with_exception(snapshot: Snapshot, error: BaseException) -> Snapshot:
    name = type(error).__name__[:MAX_NAME]
    text = concise = None
    with never_raises("read this error's text"):
        if message := str(error):
            text, concise = mask_error(f"{name}: {message}")
    snapshot = replace(snapshot, error=text or name, error_type=name, cause=_exception_cause(error))
    with never_raises("read what caused this error"):
        causes, location, output = unwrap(error)
        fuller = replace(
            snapshot,
            concise_error=concise,
            causes=tuple(filter(None, (mask_and_truncate(without_noise(cause)) for cause in causes))),
            location=mask_and_truncate(str(location or "")),
            output=mask_output(output),
        )
        # JSON takes up to twelve bytes for a character, and a refused snapshot would lose the error too.
        for each in (fuller, replace(fuller, causes=fuller.causes[-1:], output=None)):
            if len(each.to_json()) <= MAX_BODY:
                return each
    return snapshot


def _exception_cause(error: BaseException) -> Cause:
    names = (base.__name__ for base in type(error).__mro__)
    return next((EXCEPTION_CAUSES[name] for name in names if name in EXCEPTION_CAUSES), "exception")


def _message_cause(message: str) -> Cause | None:
    return next((cause for phrase, cause in _MESSAGE_CAUSES.items() if phrase in message), None)
