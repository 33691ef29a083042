"""Stores the hooks' snapshots until the reconciler has used them."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.store.statements import delete
from airflow_windsock.store.tables import snapshots


def add(db: Connection, body: str, now: datetime) -> None:
    db.execute(snapshots.insert().values(received_at=now, body=body))


def newest_id(db: Connection) -> int:
    return db.scalar(sa.select(sa.func.max(snapshots.c.id))) or 0


def waiting(db: Connection) -> list[tuple[int, datetime, str]]:
    query = sa.select(snapshots.c.id, snapshots.c.received_at, snapshots.c.body).order_by(snapshots.c.id)
    return [(row.id, row.received_at, row.body) for row in db.execute(query)]


def remove(db: Connection, ids: Iterable[int]) -> None:
    delete(db, snapshots.c.id, ids)
