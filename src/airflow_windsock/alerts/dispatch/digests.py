"""A desk: all that reaches one receiver passes over it, and what is too much piles up for a digest."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from airflow_windsock.alerts.messages import DigestGroup, DigestState, Message
from airflow_windsock.model.events import Event

BURST_MESSAGES = 15
BURST_PERIOD = timedelta(minutes=5)
GATHER_DIGEST = timedelta(seconds=45)
MAX_ERRORS = 20  # further ones share a group


@dataclass(frozen=True, slots=True)
class DigestItem:
    """What a digest says of one alert, and of those of its rule and group that followed it."""

    state: DigestState
    name: str
    error: str | None  # its key among the pile's examples
    failures: int
    emails: tuple[str, ...] = ()
    alert_ids: tuple[str, ...] = ()


@dataclass(slots=True)
class PendingDigest:
    items: dict[str, DigestItem] = field(default_factory=dict)  # by rule and group
    examples: dict[str, Event] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.items)

    def add(self, message: Message) -> None:
        event = (message.news or message.entries)[0].latest
        error = event.fingerprint or event.error_type or event.error or event.cause or ""
        if len(self.examples) < MAX_ERRORS:
            self.examples.setdefault(error, event)
        earlier = self.items.get(_subject(message))
        failures = message.news_count + (earlier.failures if earlier else 0)
        emails = {
            email for entry in message.entries + message.unlisted for email in entry.latest.context.emails
        }
        self.items[_subject(message)] = DigestItem(
            _state(message, failures),
            _name(message),
            error if error in self.examples else None,
            failures,
            tuple(sorted(emails)),
            tuple(dict.fromkeys([*(earlier.alert_ids if earlier else ()), message.heading.alert_id])),
        )

    def note_relapse(self, opening: Message) -> None:
        """An opening that goes out first must not be followed by word that its DAG has recovered."""
        item = self.items.pop(_subject(opening), None)
        if item and item.failures:
            self.items[_subject(opening)] = replace(item, state="failing")

    def groups(self) -> tuple[DigestGroup, ...]:
        grouped: dict[tuple[DigestState, str | None], list[DigestItem]] = {}
        for item in self.items.values():
            grouped.setdefault((item.state, item.error), []).append(item)
        groups = (
            DigestGroup(
                state=state,
                example=None if error is None else self.examples[error],
                names=tuple(item.name for item in items),
                failures=sum(item.failures for item in items),
                emails=_emails_by_name(items),
                alert_ids=tuple(alert_id for item in items for alert_id in item.alert_ids),
            )
            for (state, error), items in grouped.items()
        )
        return tuple(sorted(groups, key=lambda group: -len(group.names)))


@dataclass(eq=False, slots=True)
class DigestBuffer:
    receiver: str
    recent: list[datetime] = field(default_factory=list)  # the last messages, folded or not
    burst: PendingDigest = field(default_factory=PendingDigest)
    off_hours: PendingDigest = field(default_factory=PendingDigest)
    digest_at: datetime | None = None  # when the storm's pile is due, or last was

    def rate_limit(self, message: Message) -> Message:
        """Returns the message as it is, or folded if it belongs to a storm."""
        if message.silent:
            return message
        if message.kind == "opened":
            self.off_hours.note_relapse(message)
        now = message.at
        is_burst = len(self.recent) == BURST_MESSAGES and now - self.recent[0] < BURST_PERIOD
        self.recent = [*self.recent, now][-BURST_MESSAGES:]
        if message.kind == "opened" and message.heading.severity == "critical":
            self.burst.note_relapse(message)
            return message
        # No message may overtake one of its own alert that waits in the pile.
        if not (is_burst or _subject(message) in self.burst.items):
            return message
        if not self.burst:
            self.digest_at = max(
                now + GATHER_DIGEST, self.digest_at + BURST_PERIOD if self.digest_at else now
            )
        self.burst.add(message)
        return replace(message, silent=True, folded=True, why="it was part of a storm")

    def defer(self, ending: Message) -> Message:
        self.off_hours.add(ending)
        return replace(ending, silent=True, folded=True, why="it ended outside the active hours")


def _subject(message: Message) -> str:
    return json.dumps([message.heading.rule, message.heading.labels], sort_keys=True)


def _emails_by_name(items: list[DigestItem]) -> dict[str, tuple[str, ...]]:
    """The alerts of two rules can share a name."""
    emails: dict[str, set[str]] = {}
    for item in items:
        emails.setdefault(item.name, set()).update(item.emails)
    return {name: tuple(sorted(each)) for name, each in emails.items() if each}


def _state(message: Message, failures: int) -> DigestState:
    if message.heading.reason is None:
        return "failing"
    if message.heading.reason != "recovered":
        return "closed"
    return "failed_and_recovered" if failures else "recovered"


def _name(message: Message) -> str:
    """A DAG's id where the alert is about one DAG. Any other name has a space in it, which no id has."""
    heading = message.heading
    unsaid = ("dag_id", "error", "fingerprint")
    labels = [value for label, value in heading.labels.items() if value and label not in unsaid]
    dag_id = message.entries[0].latest.dag_id if heading.dags == 1 else None
    return " ".join([dag_id or f"rule {heading.rule}", *labels])
