"""Reads and rearranges the messages that have piled up in one lane of the outbox."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.missed import AlertState
from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.store.outbox import CODEC, Lane, Priority, pending_in
from airflow_windsock.store.statements import batches
from airflow_windsock.store.tables import alerts, outbox, threads

IN_SUMMARY = "it came too late to be sent alone, so it is part of a summary"
_BODIES_AT_ONCE = 100


class Queued(NamedTuple):
    """A pending message, without its body."""

    id: int
    message_id: str
    subject: str
    thread: str
    alert_id: int | None
    kind: str
    priority: int
    attempts: int
    created_at: datetime
    due_at: datetime
    is_begun: bool  # a part of it has arrived
    is_live: bool  # its thread has not ended


def lanes_waiting_since(db: Connection, lanes: Collection[Lane], time: datetime) -> set[Lane]:
    """Returns those of the lanes that have a pending message from before a time."""
    receivers, channels = {lane.receiver for lane in lanes}, {lane.channel for lane in lanes}
    old = (outbox.c.status == "pending", outbox.c.channel.in_(channels), outbox.c.created_at < time)
    query = sa.select(outbox.c.receiver, outbox.c.channel).where(*old).distinct()
    queries = (query.where(outbox.c.receiver.in_(some)) for some in batches(receivers))
    return {Lane(*row) for each in queries for row in db.execute(each)}.intersection(lanes)


def has_due(db: Connection, lane: Lane, priority: Priority, now: datetime) -> bool:
    due = (outbox.c.priority == priority.value, outbox.c.due_at <= now)
    return db.scalar(sa.select(outbox.c.id).where(*pending_in(lane), *due).limit(1)) is not None


def queued(db: Connection, lane: Lane, priority: Priority | None = None) -> list[Queued]:
    """Returns the lane's pending messages, or those of one priority, oldest first."""
    query = sa.select(
        *(outbox.c[name] for name in Queued._fields[:-2]),
        outbox.c.receipt.is_not(None),
        sa.exists().where(threads.c.id == outbox.c.thread),
    ).where(*pending_in(lane))
    if priority is not None:
        query = query.where(outbox.c.priority == priority.value)
    return sorted(map(Queued._make, db.execute(query)))


def messages(db: Connection, ids: Iterable[int]) -> Iterator[dict[int, AnyMessage]]:
    """Yields the messages by id, a few at a time. One that cannot be read is left out."""
    for some in batches(ids, _BODIES_AT_ONCE):
        query = sa.select(outbox.c.id, outbox.c.body).where(outbox.c.id.in_(some)).order_by(outbox.c.id)
        yield {id: message for id, body in db.execute(query).all() if (message := _readable(body))}


def alert_states(db: Connection, alert_ids: Collection[str]) -> dict[str, AlertState]:
    """Returns, for each alert, the state of the newest alert of its rule and group."""
    later, newest = alerts.alias("later"), alerts.alias("newest")
    newest_id = sa.select(sa.func.max(later.c.id)).where(later.c.subject == alerts.c.subject)
    query = sa.select(alerts.c.id, alerts.c.rule, alerts.c.labels, newest.c.reason).select_from(
        alerts.join(newest, newest.c.id == newest_id.correlate(alerts).scalar_subquery())
    )
    return {
        str(id): AlertState(rule, json.loads(labels), reason)
        for some in batches(map(int, alert_ids))
        for id, rule, labels, reason in db.execute(query.where(alerts.c.id.in_(some)))
    }


def set_priority(db: Connection, ids: Sequence[int], priority: Priority) -> None:
    _update(db, ids, priority=priority.value)


def skip(db: Connection, ids: Sequence[int], reason: str, now: datetime) -> int:
    """Finishes the messages without sending them, and returns how many were still pending."""
    return _update(db, ids, status="skipped", finished_at=now, error=reason)


def hasten_critical(db: Connection, lane: Lane, now: datetime) -> None:
    waiting = (outbox.c.priority == Priority.CRITICAL.value, outbox.c.due_at > now)
    db.execute(outbox.update().where(*pending_in(lane), *waiting).values(due_at=now))


def _update(db: Connection, ids: Sequence[int], **values: Any) -> int:
    update = outbox.update().where(outbox.c.finished_at.is_(None)).values(values)
    return sum(db.execute(update.where(outbox.c.id.in_(some))).rowcount for some in batches(ids))


def _readable(body: str) -> AnyMessage | None:
    try:
        return CODEC.load(body)
    except ValueError:
        return None
