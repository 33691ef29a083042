"""Records the items that the engine could not handle as they were: a count of all, and the latest few."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.base import safe_errors
from airflow_windsock.model.events import Event
from airflow_windsock.model.safe_events import as_ascii
from airflow_windsock.store import counters, events, tables, threads
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.key_values import StoredValue
from airflow_windsock.store.statements import batches

log = logging.getLogger(__name__)

Stage = Literal["read", "store", "count", "notify"]
MOST_KEPT = 20


@dataclass(frozen=True)
class SetAside:
    at: datetime
    stage: Stage
    item: str
    error: str


_LATEST: StoredValue[list[SetAside]] = StoredValue("set_aside", list[SetAside])


def add(db: Connection, stage: Stage, item: str, error: Exception, now: datetime) -> None:
    record = SetAside(now, stage, as_ascii(item), as_ascii(safe_errors.describe(error)))
    log.error("Set aside %s: %s\n%s", record.item, record.error, safe_errors.place(error))
    counters.increment(db, "set_aside", stage)
    _LATEST.put(db, [*(_LATEST.get(db) or ()), record][-MOST_KEPT:])


def since(db: Connection, start: datetime) -> list[SetAside]:
    return [each for each in _LATEST.get(db) or () if each.at >= start]


def name_of(event: Event) -> str:
    """Returns a name for the event, such as "etl.load (failed) in run r1"."""
    subject = ".".join(filter(None, (event.dag_id, event.task_id))) or event.rule
    return f"{subject} ({event.state})" + (f" in run {event.run_id}" if event.run_id else "")


def next_event(db: Connection, seq: int) -> tuple[int, Event | None]:
    """Returns the event after `seq`: from its columns if its body is unreadable, and None if imported."""
    row = db.execute(sa.select(tables.events).where(tables.events.c.id > seq).order_by("id").limit(1)).one()
    if row.imported:
        return row.id, None
    try:
        return row.id, events.CODEC.load(row.body)
    except ValueError:
        return row.id, _from_columns(row)


def count_events_after(db: Connection, seq: int, limit: int) -> int:
    return len(db.scalars(sa.select(tables.events.c.id).where(tables.events.c.id > seq).limit(limit)).all())


def unreadable_rows(db: Connection, now: datetime) -> None:
    """Sets aside each unreadable row of those that an engine loads when it starts."""
    for table, codec in ((tables.threads, threads.CODEC), (tables.desks, threads.BUFFER_CODEC)):
        [key] = table.primary_key
        for name, body in db.execute(sa.select(key, table.c.body)).all():
            if error := _error_of(codec, body):
                db.execute(table.delete().where(key == name))
                add(db, "read", f"row {name} of {table.name}", error, now)
    unresolved = sa.select(tables.alert_events.c.event_id).where(tables.alert_events.c.mended_at.is_(None))
    held = unresolved.union(sa.select(tables.window_events.c.event_id))
    for ids in batches(db.scalars(held).all()):
        for row in db.execute(sa.select(tables.events).where(tables.events.c.id.in_(ids))).all():
            if error := _error_of(events.CODEC, row.body):
                events.amend(db, row.id, _from_columns(row))
                add(db, "read", name_of(_from_columns(row)), error, now)


def _error_of(codec: Codec[Any], body: str) -> ValueError | None:
    try:
        codec.load(body)
    except ValueError as error:
        return error
    return None


def _from_columns(row: Any) -> Event:
    names = ("kind", "state", "dag_id", "run_id", "run_key", "task_id", "map_index", "at", "fingerprint")
    return Event(run_at=row.at, **{name: getattr(row, name) for name in names})
