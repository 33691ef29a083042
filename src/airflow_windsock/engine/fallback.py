"""What takes the place of an event or a message that is refused, so that people still hear of the failure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.messages import AnyMessage, Digest, Entry, Message
from airflow_windsock.alerts.rulebook import CALLBACK_RULES, Rulebook
from airflow_windsock.alerts.rules import OUTCOMES
from airflow_windsock.engine.addressing import Directory
from airflow_windsock.events import Event
from airflow_windsock.odd_events import bare, plausible
from airflow_windsock.refusals import refused_among
from airflow_windsock.store import events, outbox, set_aside


class RefusedEventsError(Exception):
    """Counting a batch of events failed, and would fail again."""

    def __init__(self, count: int, cause: Exception) -> None:
        super().__init__(count)
        self.count = count
        self.cause = cause


class Fallback(NamedTuple):
    """How to count an event that was refused: in its bare form, and failing that without the rules."""

    cause: Exception
    by_rules: bool

    def form_of(self, event: Event, rulebook: Rulebook, now: datetime) -> Event | None:
        """None where nothing is left to count."""
        event = bare(plausible(event, now))
        if self.by_rules:
            return event
        built_in = CALLBACK_RULES.get((event.kind, event.state))
        if built_in is None:
            return None
        receivers = dict.fromkeys([*_receivers(replace(event, notify=()), rulebook), *event.notify])
        return replace(event, rule=built_in.name, notify=tuple(receivers))

    def save(self, db: Connection, seq: int, stored: Event, counted: Event | None, now: datetime) -> None:
        events.amend(db, seq, counted or bare(plausible(stored, now)))
        set_aside.add(db, "count", set_aside.name_of(stored), self.cause, now)


def _receivers(failure: Event, rulebook: Rulebook) -> Iterator[str]:
    """Those of each rule that notifies of a first failure, and that matches this one or cannot tell."""
    for rule in rulebook.rules:
        if rule.is_counting and rule.threshold == 1 and rule.distinct is None and rule.rate is None:
            kind, states = OUTCOMES[rule.when]
            if failure.kind == kind and failure.state in states:
                try:
                    yield from rulebook.receivers(rule, failure) if rule.selects(failure) else ()
                except Exception:
                    routes = (route for route in rulebook.policy.routes if route.match is None)
                    yield from rule.notify or (name for route in routes for name in route.notify)


def add_to_outbox(
    db: Connection, directory: Directory, messages: Sequence[AnyMessage], now: datetime
) -> None:
    """Adds the messages in order, and the bare form of any that is refused."""

    def add(some: Sequence[AnyMessage]) -> None:
        with db.begin_nested():
            outbox.add(db, directory.address_all(db, some), now)

    for message, error in refused_among(messages, add):
        add([_bare_message(message)])
        set_aside.add(db, "notify", f"a message ({message.kind}) to {message.receiver}", error, now)


def _bare_message(message: AnyMessage) -> AnyMessage:
    def first(entries: Sequence[Entry]) -> tuple[Entry, ...]:
        return tuple(replace(entry, latest=bare(entry.latest)) for entry in entries[:1])

    if isinstance(message, Message):
        return replace(message, entries=first(message.entries), news=first(message.news))
    if isinstance(message, Digest):
        return replace(message, groups=tuple(replace(group, example=None) for group in message.groups))
    return message
