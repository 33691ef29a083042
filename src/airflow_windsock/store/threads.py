"""Saves and restores the dispatcher's state: its threads and digest buffers."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.digests import DigestBuffer
from airflow_windsock.alerts.dispatch.notified import Notifications
from airflow_windsock.alerts.dispatch.threads import Thread
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.key_values import StoredValue
from airflow_windsock.store.statements import batches, delete, insert, upsert
from airflow_windsock.store.tables import desks, threads

CODEC: Codec[Thread] = Codec(Thread)
BUFFER_CODEC: Codec[DigestBuffer] = Codec(DigestBuffer)
NOTIFIED: StoredValue[Notifications] = StoredValue("notified_failures", Notifications)


def load(db: Connection) -> list[Thread]:
    return [CODEC.load(body) for body in db.scalars(sa.select(threads.c.body))]


def get(db: Connection, id: str) -> Thread | None:
    """Returns a thread, unless it has ended."""
    body = db.scalar(sa.select(threads.c.body).where(threads.c.id == id))
    return None if body is None else CODEC.load(body)


def load_buffers(db: Connection) -> list[DigestBuffer]:
    return [BUFFER_CODEC.load(body) for body in db.scalars(sa.select(desks.c.body))]


def save(db: Connection, changed: Collection[Thread | DigestBuffer]) -> None:
    changed_threads = [each for each in changed if isinstance(each, Thread)]
    # A storm makes bodies large. An insert can stream them, where an upsert would hold several copies.
    delete(db, threads.c.id, (thread.id for thread in changed_threads))
    live = (thread for thread in changed_threads if not thread.ended)
    for batch in batches(live):  # so that the transaction is never idle for long
        insert(db, threads, map(_row, batch))
    buffers = (each for each in changed if isinstance(each, DigestBuffer))
    upsert(db, desks, [{"receiver": each.receiver, "body": BUFFER_CODEC.dump(each)} for each in buffers])


def _row(thread: Thread) -> dict[str, object]:
    return {"id": thread.id, "alert_id": int(thread.heading.alert_id), "body": CODEC.dump(thread)}
