"""The teller's memory."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.threads import Thread
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.statements import batches, upsert
from airflow_windsock.store.tables import threads

CODEC: Codec[Thread] = Codec(Thread)


def load(db: Connection) -> list[Thread]:
    return [CODEC.load(body) for body in db.scalars(sa.select(threads.c.body))]


def save(db: Connection, changed: Collection[Thread]) -> None:
    upsert(db, threads, [{"id": each.id, "body": CODEC.dump(each)} for each in changed if not each.ended])
    for batch in batches(each.id for each in changed if each.ended):
        db.execute(threads.delete().where(threads.c.id.in_(batch)))
