"""Makes odd events safe to store, count and word."""

from dataclasses import fields, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow_windsock.events import Context, Event

# No clock is wrong enough to give a time outside these. Such a time is a placeholder, like 9999-12-31.
EARLIEST = datetime(1900, 1, 1, tzinfo=timezone.utc)
LATEST = datetime(2200, 1, 1, tzinfo=timezone.utc)
FURTHEST_AHEAD = timedelta(days=1)  # that a worker's clock is believed to be
LONGEST_DURATION = timedelta(days=3650).total_seconds()
LONGEST_TEXT = 250  # in a bare event; as long as the store's columns
MOST_VALUES = 50  # of a label in a bare event


def plausible(event: Event, now: datetime) -> Event:
    """The event without a time or duration that cannot be true. One from the future is dated `now`."""
    if not EARLIEST <= event.at <= now + FURTHEST_AHEAD:
        event = replace(event, at=now, duration=None)
    if not EARLIEST <= event.run_at <= LATEST:
        event = replace(event, run_at=event.at)
    if event.duration is not None and not abs(event.duration) <= LONGEST_DURATION:  # or not a number
        event = replace(event, duration=None)
    for name in ("last_success_at", "next_run_at"):
        if (at := getattr(event.context, name)) and not EARLIEST <= at <= LATEST:
            unknown: dict[str, Any] = {name: None}
            event = replace(event, context=replace(event.context, **unknown))
    return event


def bare(event: Event) -> Event:
    """What rules and routes read of an event, and its link, in short ASCII that any database takes."""
    labels: dict[str, Any] = {}
    for field in fields(event):
        value = getattr(event, field.name)
        if isinstance(value, str):
            labels[field.name] = as_ascii(value)
        elif isinstance(value, tuple):
            labels[field.name] = tuple(as_ascii(str(each)) for each in value[:MOST_VALUES])
    url = event.context.url
    context = Context(url=url if url and url.isascii() and url.isprintable() else None)
    return replace(event, **labels, duration=None, context=context)


def as_ascii(text: str) -> str:
    """Other characters are escaped, so a reader can still tell what they were."""
    escaped = text[:LONGEST_TEXT].replace("\0", "").encode("ascii", "backslashreplace")
    return escaped[:LONGEST_TEXT].decode()
