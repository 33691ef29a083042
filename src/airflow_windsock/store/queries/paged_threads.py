"""Finds the threads that a pager has been sent, so that its answers can be matched to alerts."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.threads import Thread
from airflow_windsock.alerts.messages import Message
from airflow_windsock.store import outbox, tables, threads
from airflow_windsock.store.statements import batches

_outbox, _threads = tables.outbox.c, tables.threads.c


def first_paged_at(db: Connection, channel: str) -> dict[str, datetime]:
    """Returns, by receiver, when the channel was first given one of the threads that have not ended."""
    query = (
        sa.select(_outbox.receiver, sa.func.min(_outbox.created_at).label("at"))
        .select_from(tables.threads.join(tables.outbox, _outbox.thread == _threads.id))
        .where(_outbox.channel == channel)
        .group_by(_outbox.receiver)
    )
    return {row.receiver: row.at for row in db.execute(query)}


def live(db: Connection, ids: Collection[str]) -> dict[str, Thread]:
    """Returns those of the threads that have not ended, by id."""
    queries = (sa.select(_threads.id, _threads.body).where(_threads.id.in_(some)) for some in batches(ids))
    return {id: threads.CODEC.load(body) for query in queries for id, body in db.execute(query).all()}


def has_new_problem_since(db: Connection, thread_id: str, channel: str, since: datetime) -> bool:
    """Returns whether the channel has sent a new problem of the thread since a time, or has yet to."""
    query = sa.select(_outbox.body).where(
        _outbox.thread == thread_id,
        _outbox.channel == channel,
        _outbox.kind.in_(["follow_up", "reminder"]),
        (_outbox.status == "pending") | ((_outbox.status == "sent") & (_outbox.finished_at > since)),
    )
    messages = map(outbox.CODEC.load, db.scalars(query).all())
    return any(isinstance(each, Message) and each.has_new_problem for each in messages)
