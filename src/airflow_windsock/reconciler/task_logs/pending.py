"""The failures that wait for their logs."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from airflow_windsock.model.events import Event, Identity
from airflow_windsock.reconciler.snapshot_index import Subject, subject
from airflow_windsock.reconciler.task_logs.client import Answer

log = logging.getLogger(__name__)

UPLOAD = timedelta(seconds=3)  # a log is finished, and sent to a remote store, after the failure is recorded
LONGEST_WAIT = timedelta(seconds=20)  # for all that are found together, however many


class LogSource(Protocol):
    def ask(self, subject: Subject, delay: float) -> Answer: ...


class _Inquest(NamedTuple):
    answer: Answer
    deadline: datetime


class Inquests:
    def __init__(self, logs: LogSource | None) -> None:
        self._logs = logs
        self._open: dict[Identity, _Inquest] = {}

    def follow(self, events: Iterable[Event], now: datetime) -> None:
        """Takes all the events that are not stored yet, and asks once about each that nothing explains."""
        if self._logs is None:
            return
        before, self._open = self._open, {}
        # A final failure comes before the retries, should time run out.
        for event in sorted(filter(_is_unexplained, events), key=lambda event: event.state == "retry"):
            delay = min(event.at - now + UPLOAD, UPLOAD).total_seconds()
            begun = before.pop(event.identity, None)
            inquest = begun or _Inquest(self._logs.ask(subject(event), delay), now + LONGEST_WAIT)
            self._open[event.identity] = inquest
        overdue = [each for each in self._open.values() if each.deadline <= now and not each.answer.done()]
        if overdue:
            log.warning("Failures told without their error, as their logs took too long: %d.", len(overdue))
        for inquest in (*before.values(), *overdue):
            inquest.answer.cancel()

    def awaits(self, event: Event, now: datetime) -> bool:
        inquest = self._open.get(event.identity)
        return inquest is not None and not inquest.answer.done() and now < inquest.deadline

    def complete(self, event: Event) -> Event:
        inquest = self._open.get(event.identity)
        if inquest is None or not inquest.answer.done() or inquest.answer.cancelled():
            return event
        reason = inquest.answer.result()
        return replace(event, **reason._asdict()) if reason else event


def _is_unexplained(event: Event) -> bool:
    return event.kind == "task" and event.is_failure and event.cause == "unknown" and event.error is None
