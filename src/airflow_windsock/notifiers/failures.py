"""What is said about one entry of a message: what failed, how, and where to look."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from airflow_windsock.alerts.messages import Entry
from airflow_windsock.events import Cause, Event
from airflow_windsock.notifiers.text import counted, excerpt, line, listing, moment, span


class Fact(NamedTuple):
    label: str
    value: str


class Link(NamedTuple):
    label: str
    url: str


@dataclass(frozen=True, slots=True)
class Failure:
    name: str
    cause: str | None  # a sentence of Windsock's
    error: str | None  # the task's own text, perhaps of several lines
    link: Link | None
    facts: tuple[Fact, ...]


_CAUSES: Mapping[Cause | None, str] = {
    "timeout": "It timed out",
    "killed": "Its process was killed",
    "lost_worker": "Heartbeat lost: its worker stopped reporting",
    "never_started": "It never started",
    "trigger": "Its trigger failed",
    "manual": "Marked failed by hand",
}


def describe(entry: Entry, error_limit: int) -> Failure:
    event = entry.latest
    error = excerpt(event.error or "", error_limit) or line(event.error_type or "") or None
    return Failure(name_of(event), _cause(event, error), error, _link(event), tuple(_facts(entry)))


def name_of(event: Event) -> str:
    return f"{line(event.dag_id)}.{line(event.task_id)}" if event.task_id else line(event.dag_id)


def _cause(event: Event, error: str | None) -> str | None:
    if event.marked_by:
        return f"Marked failed by {line(event.marked_by)}."
    known = _CAUSES.get(event.cause)
    # A run raises no exception of its own, and nor does a person's mark.
    explained = (event.kind == "dag" and (known or event.context.failed_tasks)) or event.cause == "manual"
    if error or explained:
        return f"{known}." if known else None
    return f"{known or 'The cause is not known'}; no exception was captured."


def _link(event: Event) -> Link | None:
    url = event.context.url
    if not url or not url.lower().startswith(("http://", "https://")):
        return None
    # Quotes only what could end the address early in some channel, such as a space, ">" or "|".
    url = quote(url, safe="%/:?#[]@!$&()*+,;=", errors="replace")
    return Link("Open the log" if event.kind == "task" else "Open the run", url)


def _facts(entry: Entry) -> Iterator[Fact]:
    event, context = entry.latest, entry.latest.context
    at = moment(event.at)
    yield Fact("Failed", at if entry.count == 1 else f"{counted(entry.count, 'time')}, last at {at}")
    if event.kind == "task":
        yield Fact("Try", _try(event))
    if entry.map_indexes or event.map_index >= 0:
        yield _map_indexes(entry)
    yield Fact("Run", line(event.run_id))
    if event.owners:
        yield Fact("Owner", listing(event.owners))
    if success := context.last_success_at:
        earlier = f" ({span(event.at - success)} earlier)" if success < event.at else ""
        yield Fact("Last success", moment(success) + earlier)
    if context.blocked:
        yield Fact("Blocks", f"{counted(len(context.blocked), 'task')}: {listing(context.blocked)}")
    if context.failed_tasks:
        yield Fact("Failed tasks", listing(context.failed_tasks))
    if context.cut_off:
        yield Fact("Cut off", listing(context.cut_off))


def _try(event: Event) -> str:
    most = event.context.max_attempts or 0
    text = f"{event.attempt} of {most}" if most >= event.attempt else str(event.attempt)
    return f"{text}, to be retried" if event.state == "retry" else text


def _map_indexes(entry: Entry) -> Fact:
    indexes = entry.map_indexes or (entry.latest.map_index,)
    shown = indexes[:10]
    text = ", ".join(map(str, shown))
    # The list is capped and one index can fail twice, so what is left is known in failures, not in indexes.
    if len(shown) < len(indexes):
        text += f" and {counted(entry.count - len(shown), 'more failure')}"
    return Fact("Map index" if len(indexes) == 1 else "Map indexes", text)
