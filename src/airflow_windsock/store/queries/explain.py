"""Traces stored failures to their alerts, threads and messages, for `explain` and for the engine."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.threads import Thread
from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.alerts.recovery import TrackedFailure
from airflow_windsock.alerts.windows import Counted
from airflow_windsock.model.events import Event
from airflow_windsock.store import threads as thread_queries
from airflow_windsock.store.alerts import subject as subject_of
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.events import CODEC
from airflow_windsock.store.outbox import Lane, StoredMessage
from airflow_windsock.store.statements import batches
from airflow_windsock.store.tables import (
    IS_FAILURE,
    alert_events,
    alerts,
    events,
    outbox,
    threads,
    window_events,
)

MOST_MESSAGES = 2000  # the newest
MOST_NOTICES = 10  # likewise, of one rule

# An alert on all DAGs lists many failures in each message, and they are nearly all of the cost of reading it.
_FAILURES = ("entries", "samples", "news", "unlisted", "unlisted_news")


class Stored(NamedTuple):
    seq: int
    event: Event
    imported: bool


class Posted(NamedTuple):
    """A message for one channel, without its entries."""

    message: AnyMessage
    channel: str
    status: str
    error: str | None


def latest_failure(db: Connection, dag_id: str, task_id: str | None, kind: str, state: str) -> Stored | None:
    query = sa.select(events.c.id, events.c.body, events.c.imported).where(
        *_of(dag_id, task_id if kind == "task" else None), events.c.kind == kind, events.c.state == state
    )
    row = db.execute(query.order_by(events.c.at.desc(), events.c.id.desc()).limit(1)).first()
    return Stored(row.id, CODEC.load(row.body), row.imported) if row else None


def latest_in_alert(db: Connection, alert_id: int, dag_id: str, task_id: str | None) -> Stored | None:
    query = sa.select(events.c.id, events.c.body).join(alert_events, alert_events.c.event_id == events.c.id)
    query = query.where(alert_events.c.alert_id == alert_id, *_of(dag_id, task_id))
    row = db.execute(query.order_by(alert_events.c.event_id.desc()).limit(1)).first()
    return Stored(row.id, CODEC.load(row.body), imported=False) if row else None


def alert_ids(db: Connection, dag_id: str, task_id: str | None) -> dict[str, list[int]]:
    """Returns by rule, newest first, the alerts that hold a failure of the DAG, or the task or its runs."""
    held = events.join(alert_events, alert_events.c.event_id == events.c.id)
    query = (
        sa.select(alerts.c.rule, alerts.c.id)
        .select_from(held.join(alerts, alerts.c.id == alert_events.c.alert_id))
        .where(events.c.dag_id == dag_id, IS_FAILURE)
        .distinct()
    )
    if task_id:
        query = query.where((events.c.task_id == task_id) | events.c.task_id.is_(None))
    found: dict[str, list[int]] = {}
    for rule, alert_id in db.execute(query.order_by(alerts.c.id.desc())):
        found.setdefault(rule, []).append(alert_id)
    return found


def holders(db: Connection, seq: int) -> set[int]:
    """Returns the ids of the alerts that hold an event."""
    return set(db.scalars(sa.select(alert_events.c.alert_id).where(alert_events.c.event_id == seq)))


def holders_of(db: Connection, seqs: Collection[int]) -> dict[int, list[int]]:
    """Returns `holders` for each of these events, oldest first."""
    found: dict[int, list[int]] = {seq: [] for seq in seqs}
    query = sa.select(alert_events.c.event_id, alert_events.c.alert_id).order_by(alert_events.c.alert_id)
    for some in batches(seqs):
        for seq, alert_id in db.execute(query.where(alert_events.c.event_id.in_(some))):
            found[seq].append(alert_id)
    return found


def windows_with(db: Connection, seq: int) -> set[str]:
    """Returns the subjects of the windows that hold an event."""
    return set(db.scalars(sa.select(window_events.c.subject).where(window_events.c.event_id == seq)))


def window(db: Connection, subject: str, limit: int | None = None) -> list[Counted]:
    query = sa.select(events.c.id, events.c.body).join(window_events, window_events.c.event_id == events.c.id)
    rows = db.execute(query.where(window_events.c.subject == subject).limit(limit))
    return [Counted(TrackedFailure.of(seq, event := CODEC.load(body)), event) for seq, body in rows]


def successes(
    db: Connection, kind: str, dag_id: str | None, after: datetime, until: datetime, limit: int | None = None
) -> list[Event]:
    query = sa.select(events.c.body).where(
        events.c.state == "success", events.c.at > after, events.c.at <= until, ~events.c.imported
    )
    query = query.where(events.c.kind == kind, *(_of(dag_id, None) if dag_id else ()))
    return [CODEC.load(body) for body in db.scalars(query.limit(limit))]


def messages(db: Connection, of_alerts: Collection[int], since: datetime) -> list[Posted]:
    return _posted(db, outbox.c.alert_id.in_(of_alerts) & (outbox.c.created_at >= since))


def message_of(db: Connection, thread: str, kind: str, at: datetime) -> list[Posted]:
    """Returns the message that a thread made at a time, and its copies for a fallback."""
    made = outbox.alias("made").c
    ids = sa.select(made.message_id).where(made.thread == thread, made.kind == kind, made.created_at == at)
    return _posted(db, (outbox.c.thread == thread) & outbox.c.message_id.in_(ids))


def digests(db: Connection, since: datetime, mentioning: Iterable[str] = ("",)) -> list[Posted]:
    """Returns the digests that have a text which starts with one of `mentioning`."""
    is_digest = outbox.c.alert_id.is_(None) & outbox.c.kind.in_(["digest", "summary"])
    # The first release stored characters outside ASCII without escapes.
    starts = {json.dumps(start, ensure_ascii=on)[:-1] for start in mentioning for on in (True, False)}
    mentions = sa.or_(sa.false(), *(outbox.c.body.contains(start, autoescape=True) for start in starts))
    unfinished_then = outbox.c.finished_at.is_(None) | (outbox.c.finished_at >= since)  # which has an index
    return _posted(db, is_digest & unfinished_then & (outbox.c.created_at >= since) & mentions)


def notices(db: Connection, rule: str, dag_id: str, since: datetime) -> list[Posted]:
    of_dag = outbox.c.subject == subject_of(rule, [("dag_id", dag_id)])
    return _posted(db, of_dag & (outbox.c.kind == "notice") & (outbox.c.created_at >= since), MOST_NOTICES)


def live_threads(db: Connection, of_alerts: Collection[int], *, with_entries: bool = True) -> list[Thread]:
    codec = thread_queries.CODEC if with_entries else _codec_without_failures(Thread)
    query = sa.select(threads.c.body).where(threads.c.alert_id.in_(of_alerts) | threads.c.alert_id.is_(None))
    found = map(codec.load, db.scalars(query))
    return [thread for thread in found if int(thread.heading.alert_id) in of_alerts]


def still_open(db: Connection, alert_ids: Collection[int]) -> set[int]:
    """Returns those of the alerts that are open, and the open successors of the others."""
    earlier = alerts.alias("earlier")
    query = sa.select(alerts.c.id).join(earlier, earlier.c.subject == alerts.c.subject)
    query = query.where(alerts.c.closed_at.is_(None))
    return {id_ for batch in batches(alert_ids) for id_ in db.scalars(query.where(earlier.c.id.in_(batch)))}


def lanes_in_use(db: Connection) -> set[Lane]:
    """Returns the lanes with a message that is waiting, or whose thread has not ended."""
    query = sa.select(outbox.c.receiver, outbox.c.channel).distinct()
    waiting = query.where(outbox.c.status == "pending")
    live = query.select_from(threads.join(outbox, outbox.c.thread == threads.c.id))
    return {Lane(*row) for each in (waiting, live) for row in db.execute(each)}


def _of(dag_id: str, task_id: str | None) -> list[Any]:
    return [events.c.dag_id == dag_id, *([events.c.task_id == task_id] if task_id else [])]


def _posted(db: Connection, condition: Any, limit: int = MOST_MESSAGES) -> list[Posted]:
    query = sa.select(outbox).where(condition, outbox.c.kind != "refreshed")
    rows = db.execute(query.order_by(outbox.c.id.desc()).limit(limit)).all()
    load = _codec_without_failures(StoredMessage).load
    return [Posted(load(row.body), row.channel, row.status, row.error) for row in reversed(rows)]


@cache  # made on first use, since every engine imports this module and none needs it
def _codec_without_failures(value_type: Any) -> Codec[Any]:
    return Codec(value_type, unread=_FAILURES)
