"""Tracks the failures whose logs are being read. Each is held back for a time, and then amended."""

import logging
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from airflow_windsock.base.clock import Every
from airflow_windsock.ingest.failure_reasons import needs_log, with_reason
from airflow_windsock.model.events import Event, Identity
from airflow_windsock.reconciler.task_logs.protocol import LogAnswer, LogRequest, with_explanation

log = logging.getLogger(__name__)

UPLOAD = timedelta(seconds=3)  # a log is finished, and sent to a remote store, after the failure is recorded
LONGEST_WAIT = timedelta(seconds=20)  # for all that are found together, however many
# A log that does not show its try's end is read again when the failure is this old.
ASK_AGAIN_AT = tuple(timedelta(seconds=age) for age in (1, 3, 7, 15, 30, 60, 120))
LONGEST_IN_QUEUE = timedelta(minutes=5)  # which keeps it short while a log store hangs
# In a minute, for each rank of request, so that no kind of failure uses up another's share.
MOST_LOGS = 100
MOST_LOGS_OF_A_TASK = 50


class LogSource(Protocol):
    def ask(self, request: LogRequest) -> Future[LogAnswer]: ...


@dataclass
class _LogLookup:
    request: LogRequest
    failed_at: datetime
    held_until: datetime | None
    ask_at: datetime | None  # None when it will not be asked for again
    asked_at: datetime | None = None
    asking: Future[LogAnswer] | None = None
    answer: LogAnswer | None = None  # the latest

    @property
    def explained(self) -> Event | None:
        return self.answer.explained if self.answer else None

    def cancel(self) -> None:
        if self.asking:
            self.asking.cancel()


class LogLookups:
    def __init__(self, logs: LogSource | None) -> None:
        self._logs = logs
        self._open: dict[Identity, _LogLookup] = {}
        self._minute = Every(timedelta(minutes=1))
        self._begun: Counter[object] = Counter()  # in this minute, by rank and by rank and task
        self._logs_are_missing = False  # the last wait was in vain, so this machine may have no access

    def follow(self, unstored: Iterable[Event], now: datetime, *, with_lines: bool) -> list[Event]:
        """Read the logs that these failures need. Return those stored earlier whose logs have now come."""
        if self._logs is None:
            return []
        events = {event.identity: event for event in unstored}
        dropped = self._drop_outdated(events, with_lines)
        new = (event for identity, event in events.items() if identity not in self._open)
        self._begin([LogRequest(each, with_lines) for each in new if _needs_log(each, with_lines)], now)
        for identity in dropped.keys() & self._open.keys():
            self._open[identity].held_until = dropped[identity].held_until
        for lookup in self._open.values():
            self._advance(self._logs, lookup, now)
        self._release_overdue(now)
        ended = [
            identity
            for identity, lookup in self._open.items()
            if identity not in events and not (lookup.asking or lookup.ask_at)
        ]
        return [event for identity in ended if (event := self._open.pop(identity).explained)]

    def forget(self, event: Event) -> None:
        if lookup := self._open.pop(event.identity, None):
            lookup.cancel()

    def awaits(self, event: Event) -> bool:
        lookup = self._open.get(event.identity)
        return lookup is not None and lookup.held_until is not None

    def complete(self, event: Event) -> Event:
        """Return an event that is about to be stored, with what its log has shown so far."""
        lookup = self._open.get(event.identity)
        if lookup is None or lookup.explained is None:
            return event
        del self._open[event.identity]
        return with_explanation(event, lookup.explained)

    def _drop_outdated(self, events: dict[Identity, Event], with_lines: bool) -> dict[Identity, _LogLookup]:
        """Drop the look-ups that began before a snapshot came, or before log lines were switched off."""
        dropped = {}
        for identity, lookup in list(self._open.items()):
            asked = lookup.request
            if events.get(identity, asked.event).error != asked.event.error or asked.with_lines > with_lines:
                dropped[identity] = lookup
                self.forget(asked.event)
        return dropped

    def _begin(self, requests: list[LogRequest], now: datetime) -> None:
        if self._minute.is_due(now):
            self._minute.done(now)
            self._begun.clear()
        for request in sorted(requests, key=lambda request: request.rank):
            event, rank = request.event, request.rank
            task = (rank, event.dag_id, event.task_id)
            if self._begun[rank] < MOST_LOGS and self._begun[task] < MOST_LOGS_OF_A_TASK:
                self._begun.update((rank, task))
                self._open[event.identity] = _LogLookup(request, min(event.at, now), now + LONGEST_WAIT, now)

    def _advance(self, logs: LogSource, lookup: _LogLookup, now: datetime) -> None:
        if lookup.asking and lookup.asked_at and lookup.asking.done():
            answer = lookup.answer = lookup.asking.result()
            age, lookup.asking = lookup.asked_at - lookup.failed_at, None
            self._logs_are_missing &= not answer.exists
            if not answer.explained:
                lookup.ask_at = next((lookup.failed_at + at for at in ASK_AGAIN_AT if at > age), None)
            if lookup.ask_at is None or (age >= UPLOAD and (answer.exists or self._logs_are_missing)):
                lookup.held_until = None
        elif lookup.asking and lookup.asked_at and now - lookup.asked_at >= LONGEST_IN_QUEUE:
            lookup.cancel()
            lookup.asking = None
        if lookup.ask_at and lookup.ask_at <= now:
            lookup.asking, lookup.asked_at, lookup.ask_at = logs.ask(lookup.request), now, None

    def _release_overdue(self, now: datetime) -> None:
        overdue = [each for each in self._open.values() if each.held_until and each.held_until <= now]
        for lookup in overdue:
            lookup.held_until = None
            self._logs_are_missing |= lookup.answer is not None and not lookup.answer.exists
        if overdue:
            log.warning("Failures sent without their reason, as their logs have not come: %d.", len(overdue))


def _needs_log(event: Event, with_lines: bool) -> bool:
    if event.kind != "task" or not event.is_failure:
        return False
    if event.error_type is not None:
        return with_lines and needs_log(event)
    event = with_reason(event)  # an executor's remark may say it all
    return event.cause == "unknown" and (event.reason is None or needs_log(event))
