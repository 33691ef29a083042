"""The outbox holds a row for each message and channel, and keeps it until long after it is sent."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.store.alerts import subject
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.columns import hash_of
from airflow_windsock.store.statements import among, batches, insert
from airflow_windsock.store.tables import outbox, threads

# No two have a `kind` in common. By default pydantic would try them all, at several times the cost.
StoredMessage = Annotated[AnyMessage, Field(union_mode="left_to_right")]
CODEC: Codec[AnyMessage] = Codec(StoredMessage)
# A digest or a report has no alert, so its subject is a hash of its kind. These are the stored spellings.
_SUBJECTS = {"digest": "Digest", "summary": "Digest", "report": "Report"}


class Lane(NamedTuple):
    """One channel of one receiver. Lanes deliver independently."""

    receiver: str
    channel: str


class Priority(IntEnum):
    """The order in which a lane's messages are sent. The numbers are stored."""

    CRITICAL = 0
    NORMAL = 1
    LAST = 2  # it is late, and its alert is over
    SUMMARY = 3  # it is late, and is sent only as part of a summary


class Addressed(NamedTuple):
    message_id: str
    lane: Lane
    message: AnyMessage


@dataclass(frozen=True)
class Claimed:
    id: int
    message_id: str
    message: AnyMessage
    attempt: int
    receipt: Mapping[str, str]
    overtaken: bool = False  # it was refused and is retried, and a later message of its thread has been sent
    is_critical: bool = False
    summarizes: tuple[int, ...] = ()  # the rows that it stands for, if it is a summary that has none yet


def add(db: Connection, addressed: Iterable[Addressed], now: datetime) -> None:
    """Queues messages. The earlier ones that they must wait for move up to their priority."""
    for some in batches(addressed):
        rows = [_row(each, now) for each in some]
        for priority in {row["priority"] for row in rows}:
            subjects = {row["subject"] for row in rows if row["priority"] == priority}
            slower = outbox.c.priority.between(priority + 1, Priority.LAST.value)
            earlier = outbox.update().where(outbox.c.subject.in_(subjects), _is_pending(outbox), slower)
            db.execute(earlier.values(priority=priority))
        insert(db, outbox, rows)


def add_attempted(db: Connection, addressed: Addressed, now: datetime) -> int:
    """Stores a message that has been tried already, and returns its row's id."""
    inserted: Any = db.execute(outbox.insert().values(_row(addressed, now) | {"attempts": 1}))
    return int(inserted.inserted_primary_key[0])


def repeat_last(db: Connection, lane: Lane, thread: str, kinds: Collection[str], due_at: datetime) -> None:
    """Queues the lane's last message of a thread once more, if it is of one of these kinds."""
    of_thread = sa.select(outbox).where(outbox.c.thread == thread, *_in(lane))
    last = db.execute(of_thread.order_by(outbox.c.id.desc()).limit(1)).first()
    if last and last.kind in kinds:
        add(db, [Addressed(last.message_id, lane, CODEC.load(last.body))], due_at)


def due_lanes(db: Connection, now: datetime) -> dict[Lane, Priority]:
    """Returns the lanes that have a message due, each with its highest priority, and in that order."""
    lane, highest = (outbox.c.receiver, outbox.c.channel), sa.func.min(outbox.c.priority)
    query = sa.select(*lane, highest).where(outbox.c.status == "pending", outbox.c.due_at <= now)
    rows = db.execute(query.group_by(*lane).order_by(highest))
    return {Lane(receiver, channel): Priority(priority) for receiver, channel, priority in rows}


def claim(db: Connection, lane: Lane, now: datetime, highest: Priority = Priority.CRITICAL) -> Claimed | None:
    """Returns the lane's next message that waits for no earlier one, and counts the attempt.

    Within a priority that is the longest due, so one that has just failed goes to the back. Each priority is
    asked for alone, so that an index has its rows in order and the rest of the backlog is not read.
    """
    values = {**lane._asdict(), "now": now}
    priorities = range(highest, Priority.SUMMARY)
    firsts = (db.execute(_next_message(), values | {"priority": each}).first() for each in priorities)
    row = next(filter(None, firsts), None)
    if row is None:
        return None
    try:
        message = CODEC.load(row.body)
    except ValueError:
        mark_failed(db, row.id, "The stored message cannot be read.", now)  # or it would block its lane
        return None
    _update(db, row.id, attempts=row.attempts + 1)
    sent = (outbox.c.thread == row.thread, outbox.c.status == "sent", *_in(lane))
    receipts = (
        sa.select(outbox.c.receipt).where(*sent).order_by(outbox.c.finished_at.desc(), outbox.c.id.desc())
    )
    receipt = json.loads(row.receipt or db.scalar(receipts.limit(1)) or "{}")
    later = sa.select(outbox.c.id).where(*sent, outbox.c.id > row.id).limit(1)
    overtaken = row.attempts > 0 and db.scalar(later) is not None
    is_critical = row.priority == Priority.CRITICAL
    return Claimed(row.id, row.message_id, message, row.attempts + 1, receipt, overtaken, is_critical)


def last_of_live_threads(db: Connection, lane: Lane) -> list[Addressed]:
    """Returns the last message that the lane has sent in each thread that has not ended."""
    last = (
        sa.select(sa.func.max(outbox.c.id).label("id"))
        .select_from(threads.join(outbox, outbox.c.thread == threads.c.id))
        .where(outbox.c.status == "sent", *_in(lane))
        .group_by(outbox.c.thread)
        .subquery()
    )
    query = sa.select(outbox.c.message_id, outbox.c.body).select_from(
        last.join(outbox, outbox.c.id == last.c.id)
    )
    return [Addressed(message_id, lane, CODEC.load(body)) for message_id, body in db.execute(query)]


def sent_since(db: Connection, lane: Lane, kinds: Collection[str], since: datetime) -> list[Addressed]:
    query = sa.select(outbox.c.message_id, outbox.c.body).where(
        outbox.c.finished_at >= since, outbox.c.status == "sent", outbox.c.kind.in_(kinds), *_in(lane)
    )
    rows = db.execute(query.order_by(outbox.c.id))
    return [Addressed(message_id, lane, CODEC.load(body)) for message_id, body in rows]


def mark_sent(
    db: Connection, id: int, receipt: Mapping[str, str], now: datetime, warnings: str | None = None
) -> bool:
    return _update(db, id, status="sent", finished_at=now, error=warnings, receipt=json.dumps(dict(receipt)))


def mark_skipped(db: Connection, id: int, reason: str, now: datetime) -> bool:
    return _update(db, id, status="skipped", finished_at=now, error=reason)


def mark_failed(db: Connection, id: int, error: str, now: datetime) -> None:
    _update(db, id, status="failed", finished_at=now, error=error)


def postpone(
    db: Connection, claimed: Claimed, error: str, until: datetime, progress: Mapping[str, str] | None = None
) -> None:
    """Puts off a message, and those that wait for it, so that a claim need not pass over them."""
    kept = {"receipt": json.dumps(dict(progress))} if progress else {}
    _update(db, claimed.id, due_at=until, error=error, attempts=claimed.attempt, **kept)
    if row := db.execute(sa.select(outbox).where(outbox.c.id == claimed.id)).first():
        in_summary = outbox.c.priority == Priority.SUMMARY.value
        behind = (outbox.c.subject == row.subject) & (outbox.c.id > row.id) & ~in_summary
        of_lane = outbox.update().where(_is_pending(outbox), *_in(Lane(row.receiver, row.channel)))
        waiting = in_summary & (outbox.c.status == "pending") if claimed.summarizes else behind
        db.execute(of_lane.where(waiting).values(due_at=until))


def remove(db: Connection, id: int) -> None:
    db.execute(outbox.delete().where(outbox.c.id == id))


def retry_failed(db: Connection, now: datetime, receiver: str | None = None) -> int:
    """Makes permanently refused messages pending again, and returns how many."""
    update = outbox.update().where(outbox.c.status == "failed")
    if receiver is not None:
        update = update.where(outbox.c.receiver == receiver)
    return db.execute(update.values(status="pending", due_at=now, finished_at=None)).rowcount


def lanes_of_message(db: Connection, thread: str, message_id: str) -> set[Lane]:
    return _lanes(db, outbox.c.thread == thread, outbox.c.message_id == message_id)


def lanes_that_delivered(db: Connection, thread: str) -> set[Lane]:
    return _lanes(db, outbox.c.thread == thread, outbox.c.status == "sent")


def receipts_of(db: Connection, thread: str, channel: str) -> list[tuple[str, Mapping[str, str]]]:
    """Returns the receipts that one kind of channel gave in a thread, each with its receiver."""
    query = sa.select(outbox.c.receiver, outbox.c.receipt).distinct()
    sent = query.where(outbox.c.thread == thread, outbox.c.channel == channel, outbox.c.status == "sent")
    return [(receiver, json.loads(receipt or "{}")) for receiver, receipt in db.execute(sent)]


def lanes_of_threads(db: Connection, thread_ids: Collection[str]) -> dict[str, set[Lane]]:
    lanes: dict[str, set[Lane]] = {thread: set() for thread in thread_ids}
    query = sa.select(outbox.c.thread, outbox.c.receiver, outbox.c.channel).distinct()
    for some in among(db, [outbox.c.thread], [(thread,) for thread in thread_ids]):
        for thread, receiver, channel in db.execute(query.where(some)):
            lanes[thread].add(Lane(receiver, channel))
    return lanes


def has_ended(db: Connection, thread: str) -> bool:
    """Returns whether the thread's closing has been addressed."""
    return db.scalar(sa.select(threads.c.id).where(threads.c.id == thread)) is None


def pending_in(lane: Lane) -> tuple[Any, ...]:
    return outbox.c.status == "pending", *_in(lane)


@cache  # building it takes longer than running it
def _next_message() -> Any:
    """Returns the query for a lane's next message of one priority."""
    earlier = outbox.alias("earlier")
    lane: tuple[Any, Any] = (sa.bindparam("receiver"), sa.bindparam("channel"))
    first_of_subject = sa.select(sa.func.min(earlier.c.id)).where(
        earlier.c.subject == outbox.c.subject,
        _is_pending(earlier),
        earlier.c.priority != Priority.SUMMARY.value,
        *_in(lane, earlier),
    )
    return (
        sa.select(outbox)
        .where(outbox.c.status == "pending", outbox.c.priority == sa.bindparam("priority"), *_in(lane))
        .where(outbox.c.due_at <= sa.bindparam("now"), outbox.c.id == first_of_subject.scalar_subquery())
        .order_by(outbox.c.due_at, outbox.c.id)
        .limit(1)
    )


def _is_pending(table: Any) -> Any:
    """Tests the status so that no index on it is used: after a quiet time, a planner expects no such row."""
    return table.c.status.not_in(["sent", "skipped", "failed"])


def _lanes(db: Connection, *conditions: Any) -> set[Lane]:
    query = sa.select(outbox.c.receiver, outbox.c.channel).where(*conditions).distinct()
    return {Lane(*row) for row in db.execute(query)}


def _in(lane: tuple[Any, Any], table: Any = outbox) -> tuple[Any, Any]:
    receiver, channel = lane
    return table.c.receiver == receiver, table.c.channel == channel


def _update(db: Connection, id: int, **values: object) -> bool:
    """Changes a row only while it is pending, as a commit whose reply was lost is tried again."""
    update = outbox.update().where(outbox.c.id == id, outbox.c.status == "pending")
    return db.execute(update.values(values)).rowcount == 1


def _row(addressed: Addressed, now: datetime) -> dict[str, Any]:
    message = addressed.message
    heading = message.heading if isinstance(message, Message) else None
    return {
        "message_id": addressed.message_id,
        "receiver": addressed.lane.receiver,
        "channel": addressed.lane.channel,
        # Messages with one subject keep their order. A digest may resolve what a summary began.
        "subject": subject(heading.rule, heading.labels.items())
        if heading
        else hash_of(_SUBJECTS.get(message.kind, message.kind)),
        "thread": message.thread,
        "alert_id": int(heading.alert_id) if heading and heading.alert_id else None,
        "kind": message.kind,
        "body": CODEC.dump(message),
        "status": "pending",
        "priority": int(Priority.CRITICAL if heading and heading.severity == "critical" else Priority.NORMAL),
        "attempts": 0,
        "created_at": now,
        "due_at": now,
    }
