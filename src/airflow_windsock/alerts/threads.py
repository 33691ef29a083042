"""A thread: what one receiver has been told of one alert, and what it is owed.

A thread outlives its alert until the closing has been told, so an alert that reopens continues it.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_windsock.alerts.changes import CloseReason
from airflow_windsock.alerts.messages import Heading, Message, MessageKind
from airflow_windsock.alerts.tally import Tally
from airflow_windsock.events import Event

GATHER_NEWS = timedelta(seconds=30)
FIRST_PAUSE = timedelta(minutes=10)
LONGEST_PAUSE = timedelta(hours=4)
REFRESH_EVERY = timedelta(seconds=10)


class Due(NamedTuple):
    at: datetime
    kind: MessageKind
    why: str


@dataclass(eq=False, slots=True)
class Thread:
    id: str
    receiver: str
    heading: Heading
    settle: timedelta
    held: Tally = field(default_factory=Tally)
    untold: Tally = field(default_factory=Tally)
    dag_ids: set[str] = field(default_factory=set)
    sources: set[tuple[str, str | None, str | None]] = field(default_factory=set)  # DAG, task, run type
    told_at: datetime | None = None
    added_at: datetime | None = None
    pause: timedelta = FIRST_PAUSE
    news_at: datetime | None = None  # when a failure joined that is not more of the same
    stale_at: datetime | None = None  # when the posted counts went out of date
    told_recovered: bool = False  # its opening read "since recovered"
    ended: bool = False

    def add(self, event: Event, now: datetime) -> None:
        source = (event.dag_id, event.task_id, event.run_type)
        if source not in self.sources or self.told_recovered:
            self.news_at = self.news_at or now
        self.sources.add(source)
        self.dag_ids.add(event.dag_id)
        self.held.add(event)
        self.untold.add(event)
        self.added_at = now
        self.stale_at = self.stale_at or now
        self.told_recovered = False

    def reopen(self, alert_id: str) -> None:
        self.heading = replace(self.heading, alert_id=alert_id, closed_at=None, reason=None)

    def close(self, at: datetime, reason: CloseReason) -> None:
        self.heading = replace(self.heading, closed_at=at, reason=reason)

    def owed(self) -> list[Due]:
        """The messages that will fall due if nothing more happens, the next one first."""
        heading = self.heading
        if self.told_at is None:
            return [Due(self.news_at or heading.opened_at, "opened", "the alert opened")]
        owed = []
        if heading.closed_at and heading.reason == "recovered":
            owed.append(Due(heading.closed_at + self.settle, "recovered", "the recovery held"))
        elif heading.closed_at and self.untold.count:
            owed.append(Due(heading.closed_at, "follow_up", "the alert closed with failures untold"))
        elif heading.closed_at:
            owed.append(Due(heading.closed_at, "closed", f"the alert closed: {heading.reason}"))
        if self.news_at:
            owed.append(Due(self.news_at + GATHER_NEWS, "follow_up", "something new failed"))
        if self.untold.count:
            at = max(self.told_at + self.pause, self.added_at or self.told_at)
            owed.append(Due(at, "follow_up", "more of the same failed"))
        if self.stale_at:
            owed.append(Due(self.stale_at + REFRESH_EVERY, "refreshed", "the count changed"))
        return sorted(owed, key=lambda due: due.at)

    def tell(self, due: Due, now: datetime) -> Message:
        """Makes a message that is due, and notes that it has been told."""
        message = self._message(due, now)
        self.stale_at = None
        if due.kind == "refreshed":
            return message
        if due.kind == "follow_up" and self.news_at is None:
            self.pause = min(self.pause * 2, LONGEST_PAUSE)
        self.told_recovered = due.kind == "opened" and self.heading.reason == "recovered"
        self.ended = due.kind in ("recovered", "closed")
        self.told_at, self.news_at, self.untold = now, None, Tally()
        return message

    def _message(self, due: Due, now: datetime) -> Message:
        heading = replace(self.heading, count=self.held.count, dags=len(self.dag_ids))
        if due.kind in ("follow_up", "refreshed"):
            # A recovery that has not held yet must not show.
            heading = replace(heading, closed_at=None, reason=None)
        return Message(
            kind=due.kind,
            receiver=self.receiver,
            at=now,
            thread=self.id,
            heading=heading,
            entries=tuple(self.held.entries),
            news=tuple(self.untold.entries),
            news_count=self.untold.count,
            silent=due.kind in ("refreshed", "closed") or self.told_recovered,
            why=due.why,
        )
