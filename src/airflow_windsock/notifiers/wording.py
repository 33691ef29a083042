"""What a message says, for every channel. A channel only lays it out and escapes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from textwrap import indent
from typing import Literal
from uuid import uuid4

from airflow_windsock.alerts.changes import CloseReason
from airflow_windsock.alerts.messages import Entry, Heading, Message
from airflow_windsock.alerts.rules import Severity
from airflow_windsock.events import Context, Event
from airflow_windsock.notifiers.failures import Failure, describe, name_of
from airflow_windsock.notifiers.text import counted, line, listing, moment, span

Tone = Severity | Literal["recovered", "closed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Wording:
    """Free of control characters and bounded in size, but not escaped. Only errors span lines."""

    tone: Tone
    title: str
    lead: str = ""
    failures: tuple[Failure, ...] = ()
    rest: str = ""  # accounts for the failures that are not described
    footer: str = ""

    def needs_name(self, failure: Failure) -> bool:
        """Whether the title leaves open which task or DAG this failure is of."""
        return len(self.failures) > 1 or failure.name not in self.title.replace(": ", " ").split()


@dataclass(frozen=True, slots=True)
class Room:
    """How much a channel can show."""

    failures: int = 5
    error: int = 2000  # characters for each


AMPLE = Room()

_CLOSINGS: Mapping[CloseReason | None, str] = {
    "quiet": "no more failures came",
    "expired": "it expired",
    "dag_removed": "its DAG was removed",
    "rule_removed": "its rule was removed",
    "by_hand": "someone closed it by hand",
}
_DISTINCT_NOUNS = {"dag_id": "DAG", "task_id": "task", "run_id": "run"}


def word(message: Message, room: Room = AMPLE) -> Wording:
    """What the message has to tell."""
    if message.kind == "test":
        return _test(message, room)
    if message.kind == "follow_up":
        return _follow_up(message, room)
    if message.kind == "recovered" and message.heading.reason == "recovered":
        return _recovery(message, room)
    return overview(message, room)


def overview(message: Message, room: Room = AMPLE) -> Wording:
    """The whole thread as it stands: an opening, or the post that a channel keeps up to date."""
    heading = message.heading
    subject = _subject(message.entries, heading.count, heading)
    title = f"{subject} failed"
    if heading.count > 1 and any(subject.removeprefix("DAG ") == name_of(e.latest) for e in message.entries):
        title += f" {counted(heading.count, 'time')}"
    if heading.when == "task_retried" and not heading.reason:
        title += ", with retries left" if heading.count > 1 else " and will be retried"
    lead = _sentences(_total(heading) if heading.count > 1 else "", _threshold(heading), _closing(heading))
    return _listing_failures(
        _framed(heading, title + _since(heading), lead), message.entries, heading.count, room
    )


def _follow_up(message: Message, room: Room) -> Wording:
    heading = message.heading
    subject = _subject(message.news, message.news_count, heading)
    title = f"{subject}: {counted(message.news_count, 'more ' + _noun(heading))}{_since(heading)}"
    wording = _framed(heading, title, _sentences(_total(heading), _closing(heading)))
    return _listing_failures(wording, message.news, message.news_count, room)


def _recovery(message: Message, room: Room) -> Wording:
    heading = message.heading
    title = f"{_subject(message.entries, heading.count, heading)} recovered"
    untold = (
        f"Since the last message, {counted(message.news_count, _noun(heading))} came before it recovered:"
    )
    lasted = span((heading.closed_at or message.at) - heading.opened_at)
    history = f"The alert was open for {lasted}, with {counted(heading.count, _noun(heading))}."
    lead = _sentences(_closing(heading), history, untold if message.news_count else "")
    return _listing_failures(_framed(heading, title, lead), message.news, message.news_count, room)


def _test(message: Message, room: Room) -> Wording:
    return replace(
        overview(message, room),
        tone="info",
        title=f"Test message for {line(message.receiver)}",
        lead="Nothing has failed. A real failure would look like this:",
    )


def _framed(heading: Heading, title: str, lead: str) -> Wording:
    tone: Tone = heading.severity
    if heading.reason:
        tone = "recovered" if heading.reason == "recovered" else "closed"
    labels = [
        f"{label}: {line(value or 'none', 80)}"
        for label, value in heading.labels.items()
        if label not in ("dag_id", "task_id")  # the title has these
    ]
    footer = " · ".join([f"Windsock rule {line(heading.rule)}", heading.severity, *labels])
    return Wording(tone=tone, title=title, lead=lead, footer=footer)


def _listing_failures(wording: Wording, entries: Sequence[Entry], count: int, room: Room) -> Wording:
    shown, others = entries[: room.failures], entries[room.failures :]
    left = count - sum(entry.count for entry in shown)
    rest = ""
    if left > 0:
        names = list(dict.fromkeys(name_of(entry.latest) for entry in others))
        where = f", among them {listing(names, most=20, room=600)}" if names else ""
        rest = f"And {counted(left, 'more failure')}{where}."
    return replace(wording, failures=tuple(describe(entry, room.error) for entry in shown), rest=rest)


def _subject(entries: Sequence[Entry], count: int, heading: Heading) -> str:
    """Names what failed. The entries may be capped, and then only the heading speaks for all of them."""
    whole = bool(entries) and sum(entry.count for entry in entries) >= count
    dags = {entry.latest.dag_id for entry in entries}
    dag_count = len(dags) if whole else heading.dags
    dag_id = heading.labels.get("dag_id") or next(iter(dags), None)
    where = line(dag_id) if dag_id and dag_count == 1 else counted(dag_count, "DAG")
    if heading.when == "dag_failed":
        return f"DAG {where}" if dag_id and dag_count == 1 else where
    tasks = {name_of(entry.latest) for entry in entries}
    if len(tasks) == 1 == dag_count and (whole or heading.labels.get("task_id")):
        return tasks.pop()
    return f"{counted(len(tasks), 'task') if whole else 'Tasks'} in {where}"


def _noun(heading: Heading) -> str:
    return "retried failure" if heading.when == "task_retried" else "failure"


def _total(heading: Heading) -> str:
    return (
        f"{counted(heading.count, _noun(heading))} in all; the alert opened at {moment(heading.opened_at)}."
    )


def _threshold(heading: Heading) -> str:
    if heading.threshold == 1:
        return ""
    noun = _noun(heading)
    if heading.distinct:
        noun = "different " + _DISTINCT_NOUNS.get(heading.distinct, f"{heading.distinct} value")
    return f"The threshold is {counted(heading.threshold, noun)} in {span(heading.within)}."


def _since(heading: Heading) -> str:
    if heading.reason is None:
        return ""
    return ", since recovered" if heading.reason == "recovered" else ", alert closed"


def _closing(heading: Heading) -> str:
    at = f" at {moment(heading.closed_at)}" if heading.closed_at else ""
    if heading.reason == "recovered":
        return f"Recovered{at}."
    return f"Closed{at}: {_CLOSINGS[heading.reason]}." if heading.reason else ""


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def plain_text(message: Message) -> str:
    return "\n".join(_plain_lines(word(message)))


def _plain_lines(wording: Wording) -> Iterator[str]:
    yield wording.title
    if wording.lead:
        yield wording.lead
    for failure in wording.failures:
        yield ""
        if wording.needs_name(failure):
            yield failure.name
        if failure.cause:
            yield f"  {failure.cause}"
        if failure.error:
            yield indent(failure.error, "  | ", lambda _: True)
        if failure.link:
            yield f"  {failure.link.label}: {failure.link.url}"
        yield from (f"  {label}: {value}" for label, value in failure.facts)
    yield ""
    if wording.rest:
        yield wording.rest
    yield wording.footer


def sample_message(receiver: str, now: datetime) -> Message:
    """A made-up failure that says it is a test, in a thread of its own."""
    event = Event(
        kind="task",
        state="failed",
        dag_id="example_dag",
        task_id="load",
        run_id=f"manual__{now.isoformat(timespec='seconds')}",
        at=now,
        run_at=now,
        attempt=3,
        owners=("data-team",),
        error="KeyError: 'customer_id'",
        context=Context(max_attempts=3, last_success_at=now - timedelta(days=1), blocked=("publish",)),
    )
    thread = uuid4().hex
    heading = Heading(
        alert_id=thread,
        rule="test",
        when="task_failed",
        severity="info",
        labels={"dag_id": event.dag_id},
        opened_at=now,
        count=1,
    )
    return Message(
        kind="test", receiver=receiver, at=now, thread=thread, heading=heading, entries=(Entry(event),)
    )
