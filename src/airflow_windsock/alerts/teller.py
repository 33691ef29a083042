"""Turns the changes of alerts into messages for receivers."""

import heapq
from collections.abc import Iterable
from datetime import datetime
from itertools import count
from uuid import UUID, uuid5

from airflow_windsock.alerts.changes import Alert, Change, Closed, Joined, Opened
from airflow_windsock.alerts.messages import Heading, Message
from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.alerts.threads import Due, Thread
from airflow_windsock.events import Event

Subject = tuple[str, frozenset[tuple[str, str | None]]]  # a rule's name and a group


class Teller:
    def __init__(self, rulebook: Rulebook, deployment: UUID, threads: Iterable[Thread] = ()) -> None:
        """`deployment` keeps the thread ids of two Airflows apart where they share a pager."""
        self._rulebook = rulebook
        self._deployment = deployment
        self._threads: dict[Subject, dict[str, Thread]] = {}
        self._agenda: list[tuple[datetime, int, Thread]] = []
        self._booked: dict[Thread, datetime] = {}
        self._tickets = count()
        self._touched: dict[Thread, None] = {}
        for thread in threads:
            self._threads.setdefault(_subject(thread.heading), {})[thread.receiver] = thread
            self._book(thread)

    @property
    def next_due(self) -> datetime | None:
        """No message is due before this."""
        return self._agenda[0][0] if self._agenda else None

    def drain(self) -> list[Thread]:
        """The threads that have changed since the last call."""
        touched, self._touched = self._touched, {}
        return list(touched)

    def follow(self, changes: Iterable[Change], now: datetime) -> None:
        for change in changes:
            if isinstance(change, Opened | Joined):
                for _, event in change.taken:
                    self.add(change.alert, event, self._rulebook.receivers(change.alert.rule, event), now)
            elif isinstance(change, Closed):
                alert = change.alert
                for thread in self._threads.get((alert.rule.name, frozenset(alert.group)), {}).values():
                    if thread.heading.closed_at is None:
                        thread.close(change.at, change.reason)
                        self._touch(thread)

    def add(self, alert: Alert, event: Event, receivers: Iterable[str], now: datetime) -> None:
        for receiver in receivers:
            thread = self._thread(alert, receiver)
            thread.add(event, now)
            self._touch(thread)

    def tell(self, now: datetime, known_until: datetime) -> list[Message]:
        """The messages that are due. A recovery has held only as far as events are known."""
        messages, waiting = [], []
        while self._agenda and self._agenda[0][0] <= now:
            at, _, thread = heapq.heappop(self._agenda)
            if self._booked.get(thread) != at:
                continue
            del self._booked[thread]
            while not thread.ended and (due := _next(thread, now, known_until)):
                messages.append(thread.tell(due, now))
                self._touched[thread] = None
            waiting.append(thread)
        for thread in waiting:
            if thread.ended:
                self._forget(thread)
            else:
                self._book(thread)
        return messages

    def _thread(self, alert: Alert, receiver: str) -> Thread:
        threads = self._threads.setdefault((alert.rule.name, frozenset(alert.group)), {})
        if receiver not in threads:
            thread_id = uuid5(self._deployment, f"{alert.id}/{receiver}").hex
            threads[receiver] = Thread(thread_id, receiver, _heading(alert), alert.rule.settle)
        elif threads[receiver].heading.closed_at:
            threads[receiver].reopen(str(alert.id))
        return threads[receiver]

    def _touch(self, thread: Thread) -> None:
        self._touched[thread] = None
        self._book(thread)

    def _book(self, thread: Thread) -> None:
        owed = thread.owed()
        if owed and self._booked.get(thread) != owed[0].at:
            self._booked[thread] = owed[0].at
            heapq.heappush(self._agenda, (owed[0].at, next(self._tickets), thread))

    def _forget(self, thread: Thread) -> None:
        subject = _subject(thread.heading)
        del self._threads[subject][thread.receiver]
        if not self._threads[subject]:
            del self._threads[subject]


def _next(thread: Thread, now: datetime, known_until: datetime) -> Due | None:
    ready = [due for due in thread.owed() if due.at <= (known_until if due.kind == "recovered" else now)]
    # Where several are overdue, one that carries the others' news goes first.
    for kind in ("recovered", "follow_up", "closed"):
        if due := next((due for due in ready if due.kind == kind), None):
            return due
    return ready[0] if ready else None


def _subject(heading: Heading) -> Subject:
    return heading.rule, frozenset(heading.labels.items())


def _heading(alert: Alert) -> Heading:
    rule = alert.rule
    return Heading(
        alert_id=str(alert.id),
        rule=rule.name,
        when=rule.when,
        severity=rule.severity,
        labels=dict(alert.group),
        opened_at=alert.opened_at,
        count=0,
        threshold=rule.threshold,
        within=rule.within,
        distinct=rule.distinct,
    )
