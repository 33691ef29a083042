"""Tracks the failures that are held back while their logs are read."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from airflow_windsock.model.events import Event, Identity
from airflow_windsock.reconciler.snapshot_index import SnapshotKey, snapshot_key
from airflow_windsock.reconciler.task_logs.client import LogAnswer

log = logging.getLogger(__name__)

UPLOAD = timedelta(seconds=3)  # a log is finished, and sent to a remote store, after the failure is recorded
LONGEST_WAIT = timedelta(seconds=20)  # for all that are found together, however many


class LogSource(Protocol):
    def ask(self, key: SnapshotKey, delay: float) -> LogAnswer: ...


class _LogLookup(NamedTuple):
    answer: LogAnswer
    deadline: datetime


class LogLookups:
    def __init__(self, logs: LogSource | None) -> None:
        self._logs = logs
        self._open: dict[Identity, _LogLookup] = {}

    def follow(self, events: Iterable[Event], now: datetime) -> None:
        """Start a look-up for each unexplained failure. `events` are all those that are not stored yet."""
        if self._logs is None:
            return
        before, self._open = self._open, {}
        # A final failure comes before the retries, should time run out.
        for event in sorted(filter(_is_unexplained, events), key=lambda event: event.state == "retry"):
            delay = min(event.at - now + UPLOAD, UPLOAD).total_seconds()
            begun = before.pop(event.identity, None)
            log_lookup = begun or _LogLookup(self._logs.ask(snapshot_key(event), delay), now + LONGEST_WAIT)
            self._open[event.identity] = log_lookup
        overdue = [each for each in self._open.values() if each.deadline <= now and not each.answer.done()]
        if overdue:
            log.warning("Failures sent without their error, as their logs took too long: %d.", len(overdue))
        for log_lookup in (*before.values(), *overdue):
            log_lookup.answer.cancel()

    def awaits(self, event: Event, now: datetime) -> bool:
        log_lookup = self._open.get(event.identity)
        return log_lookup is not None and not log_lookup.answer.done() and now < log_lookup.deadline

    def complete(self, event: Event) -> Event:
        log_lookup = self._open.get(event.identity)
        if log_lookup is None or not log_lookup.answer.done() or log_lookup.answer.cancelled():
            return event
        reason = log_lookup.answer.result()
        return replace(event, **reason._asdict()) if reason else event


def _is_unexplained(event: Event) -> bool:
    return event.kind == "task" and event.is_failure and event.cause == "unknown" and event.error is None
