"""Repairs implausible events, and simplifies those that cannot be stored, counted or rendered."""

import re
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow_windsock.model.events import Context, Event

# No clock is wrong enough to give a time outside these. Such a time is a placeholder, like 9999-12-31.
EARLIEST = datetime(1900, 1, 1, tzinfo=timezone.utc)
LATEST = datetime(2200, 1, 1, tzinfo=timezone.utc)
FURTHEST_AHEAD = timedelta(days=1)  # that a worker's clock is believed to be
LONGEST_DURATION = timedelta(days=3650).total_seconds()
LONGEST_TEXT = 250  # in the barest form; as long as the store's columns
MOST_VALUES = 50  # of a label in the barest form
LONGEST_ERROR = 10_000  # in the bare form
IDS = ("dag_id", "run_id", "run_key", "task_id")
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")


def plausible(event: Event, now: datetime) -> Event:
    """Returns the event without impossible times or durations. An event from the future is dated `now`."""
    if not EARLIEST <= event.at <= now + FURTHEST_AHEAD:
        event = replace(event, at=now, duration=None)
    if not EARLIEST <= event.run_at <= LATEST:
        event = replace(event, run_at=event.at)
    if event.duration is not None and not abs(event.duration) <= LONGEST_DURATION:  # or not a number
        event = replace(event, duration=None)
    for name in ("last_success_at", "next_run_at", "failed_at"):
        if (at := getattr(event.context, name)) and not EARLIEST <= at <= LATEST:
            unknown: dict[str, Any] = {name: None}
            event = replace(event, context=replace(event.context, **unknown))
    return event


def bare(event: Event) -> Event:
    """Returns the event with little of its context, but with the labels that rules and routes match.

    Text is changed only where no database would accept it.
    """
    event = _with_texts(event, _as_unicode, most_values=None)
    ids: dict[str, Any] = {name: text[:LONGEST_TEXT] for name, text in _ids(event).items()}
    return replace(event, **ids, error=event.error and event.error[:LONGEST_ERROR])


def barest(event: Event, *, keep_ids: bool = False) -> Event:
    """Returns the bare form in short ASCII, which any database accepts. A rule may fail to match it."""
    ids = _ids(event) if keep_ids else {}
    return replace(_with_texts(event, as_ascii, MOST_VALUES), **ids)


def bare_forms(event: Event) -> Iterator[Event]:
    """Yields ever simpler forms of an event that the store has refused. The labels change last."""
    form = bare(event)
    yield form
    # Ids have columns of their own. The other labels are stored only as JSON, which any encoding holds.
    ids: dict[str, Any] = {name: as_ascii(text) for name, text in _ids(form).items()}
    yield replace(form, **ids)
    yield barest(event)


def _ids(event: Event) -> dict[str, Any]:
    return {name: text for name in IDS if (text := getattr(event, name))}


def _with_texts(event: Event, change: Callable[[str], str], most_values: int | None) -> Event:
    labels: dict[str, Any] = {}
    for field in fields(event):
        value = getattr(event, field.name)
        if isinstance(value, str):
            labels[field.name] = change(value)
        elif isinstance(value, tuple):
            labels[field.name] = tuple(change(str(each)) for each in value[:most_values])
    return replace(event, **labels, duration=None, context=_bare_context(event.context))


def _bare_context(context: Context) -> Context:
    """Keeps only the link and the fields that decide who is notified."""
    url = context.url
    return Context(
        url=url if url and url.isascii() and url.isprintable() else None,
        emails=tuple(as_ascii(str(each)) for each in context.emails[:MOST_VALUES]),
        failed_at=context.failed_at,
    )


def _as_unicode(text: str) -> str:
    return text.replace("\0", "").encode("utf-8", "backslashreplace").decode()


def as_ascii(text: str) -> str:
    """Cuts a text to size, and escapes characters outside ASCII so that they can still be identified."""
    escaped = text[:LONGEST_TEXT].replace("\0", "").encode("ascii", "backslashreplace")
    return escaped[:LONGEST_TEXT].decode()


def unescaped(text: str) -> str:
    """Restores the characters that `as_ascii` escaped."""
    return _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), text)
