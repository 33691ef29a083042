"""A desk: all that reaches one receiver passes over it, and what is too much piles up for a digest."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from airflow_windsock.alerts.messages import DigestGroup, DigestState, Message
from airflow_windsock.model.events import Event

STORM_MESSAGES = 15
STORM_PERIOD = timedelta(minutes=5)
GATHER_DIGEST = timedelta(seconds=45)
MAX_ERRORS = 20  # further ones share a group


@dataclass(frozen=True, slots=True)
class Slip:
    """What a digest says of one alert, and of those of its rule and group that followed it."""

    state: DigestState
    name: str
    error: str | None  # its key among the pile's examples
    failures: int
    emails: tuple[str, ...] = ()
    alert_ids: tuple[str, ...] = ()


@dataclass(slots=True)
class Pile:
    slips: dict[str, Slip] = field(default_factory=dict)  # by rule and group
    examples: dict[str, Event] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.slips)

    def add(self, message: Message) -> None:
        event = (message.news or message.entries)[0].latest
        error = event.fingerprint or event.error_type or event.error or event.cause or ""
        if len(self.examples) < MAX_ERRORS:
            self.examples.setdefault(error, event)
        earlier = self.slips.get(_subject(message))
        failures = message.news_count + (earlier.failures if earlier else 0)
        emails = {
            email for entry in message.entries + message.unlisted for email in entry.latest.context.emails
        }
        self.slips[_subject(message)] = Slip(
            _state(message, failures),
            _name(message),
            error if error in self.examples else None,
            failures,
            tuple(sorted(emails)),
            tuple(dict.fromkeys([*(earlier.alert_ids if earlier else ()), message.heading.alert_id])),
        )

    def note_relapse(self, opening: Message) -> None:
        """An opening that goes out first must not be followed by word that its DAG has recovered."""
        slip = self.slips.pop(_subject(opening), None)
        if slip and slip.failures:
            self.slips[_subject(opening)] = replace(slip, state="failing")

    def groups(self) -> tuple[DigestGroup, ...]:
        grouped: dict[tuple[DigestState, str | None], list[Slip]] = {}
        for slip in self.slips.values():
            grouped.setdefault((slip.state, slip.error), []).append(slip)
        groups = (
            DigestGroup(
                state=state,
                example=None if error is None else self.examples[error],
                names=tuple(slip.name for slip in slips),
                failures=sum(slip.failures for slip in slips),
                emails=_emails_by_name(slips),
                alert_ids=tuple(alert_id for slip in slips for alert_id in slip.alert_ids),
            )
            for (state, error), slips in grouped.items()
        )
        return tuple(sorted(groups, key=lambda group: -len(group.names)))


@dataclass(eq=False, slots=True)
class Desk:
    receiver: str
    recent: list[datetime] = field(default_factory=list)  # the last messages, folded or not
    storm: Pile = field(default_factory=Pile)
    night: Pile = field(default_factory=Pile)
    digest_at: datetime | None = None  # when the storm's pile is due, or last was

    def pass_on(self, message: Message) -> Message:
        """Returns the message as it is, or folded if it belongs to a storm."""
        if message.silent:
            return message
        if message.kind == "opened":
            self.night.note_relapse(message)
        now = message.at
        is_storm = len(self.recent) == STORM_MESSAGES and now - self.recent[0] < STORM_PERIOD
        self.recent = [*self.recent, now][-STORM_MESSAGES:]
        if message.kind == "opened" and message.heading.severity == "critical":
            self.storm.note_relapse(message)
            return message
        # No message may overtake one of its own alert that waits in the pile.
        if not (is_storm or _subject(message) in self.storm.slips):
            return message
        if not self.storm:
            self.digest_at = max(
                now + GATHER_DIGEST, self.digest_at + STORM_PERIOD if self.digest_at else now
            )
        self.storm.add(message)
        return replace(message, silent=True, folded=True, why="it was part of a storm")

    def set_aside(self, ending: Message) -> Message:
        self.night.add(ending)
        return replace(ending, silent=True, folded=True, why="it ended outside the active hours")


def _subject(message: Message) -> str:
    return json.dumps([message.heading.rule, message.heading.labels], sort_keys=True)


def _emails_by_name(slips: list[Slip]) -> dict[str, tuple[str, ...]]:
    """The alerts of two rules can share a name."""
    emails: dict[str, set[str]] = {}
    for slip in slips:
        emails.setdefault(slip.name, set()).update(slip.emails)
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
