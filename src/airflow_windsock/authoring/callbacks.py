"""Provides `notify()`, a callback that sends a failure's error to Windsock and can add receivers."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_windsock.base.guard import never_raises
from airflow_windsock.ingest.snapshot import MAX_RECEIVERS, Snapshot, is_name
from airflow_windsock.listeners import capture, sender

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notify:
    """The callback. Its repr is stable, so Airflow does not see a new DAG version at each parse."""

    receivers: tuple[str, ...] = ()

    def __call__(self, context: Mapping[str, Any]) -> None:
        with never_raises("report this failure"):
            if _is_no_failure(context):
                log.warning(
                    "Windsock's notify() reports only failures, so it sent nothing. "
                    "Give it as on_failure_callback or on_retry_callback."
                )
            else:
                sender.send_snapshot(self._snapshot(context), wait=True)

    def _snapshot(self, context: Mapping[str, Any]) -> Snapshot:
        # A DAG's callback is given some task's context too, but it alone is given a reason.
        if "reason" not in context:
            return capture.failed_try(context["ti"], context.get("exception"), self.receivers)
        clear_number = getattr(context.get("dag_run"), "clear_number", None)
        return capture.failed_run(
            context["dag"].dag_id, context["run_id"], clear_number, context["reason"], self.receivers
        )


def _is_no_failure(context: Mapping[str, Any]) -> bool:
    """Return whether the callback was called for a success, a skip or a task's start."""
    if "reason" in context:
        return bool(context["reason"] == "success")
    state = getattr(context["ti"], "state", None)
    return state in ("success", "skipped", "running") and not context.get("exception")


def notify(*receivers: str | Sequence[str]) -> Notify:
    """Make an `on_failure_callback`, for a task or a DAG, or an `on_retry_callback`.

    `receivers` are names from windsock.yaml. They are notified in addition to those that the rules name.
    """
    if len(receivers) == 1 and isinstance(receivers[0], Mapping):
        # Written without its brackets, this function is itself the callback.
        callback = Notify()
        callback(receivers[0])
        return callback
    given = [name for item in receivers for name in (item if isinstance(item, list | tuple) else [item])]
    names = [name for name in given if is_name(name)]
    if names != given or len(names) > MAX_RECEIVERS:
        raise ValueError(f"notify() takes the names of up to {MAX_RECEIVERS} receivers, not {given!r}")
    return Notify(tuple(dict.fromkeys(names)))
