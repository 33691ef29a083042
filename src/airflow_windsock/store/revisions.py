"""Stores for each DAG a revision that changes with its metrics, so a scrape reads only what changed.

A revision is random rather than counted: a store that is restored or made anew never repeats one.
"""

from collections.abc import Iterable
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.store.statements import upsert
from airflow_windsock.store.tables import dags, revisions


def revise(db: Connection, dag_ids: Iterable[str], *, removed: bool | None = None) -> None:
    """Gives the DAGs a new revision, in the transaction that changes them. None keeps `removed` as it is."""
    values = {"revision": uuid4().hex} | ({} if removed is None else {"removed": removed})
    upsert(db, revisions, [{"dag_id": dag_id, **values} for dag_id in dag_ids])


def remove_unlisted(db: Connection) -> None:
    """Marks as removed, after a listing, the DAGs that were counted but never listed, as by an import."""
    listed = sa.exists().where(dags.c.dag_id == revisions.c.dag_id)
    unlisted = sa.select(revisions.c.dag_id).where(revisions.c.removed.is_not(True), ~listed)
    revise(db, db.scalars(unlisted).all(), removed=True)


def load(db: Connection) -> dict[str, str]:
    return {row[0]: row[1] for row in db.execute(sa.select(revisions.c.dag_id, revisions.c.revision)).all()}


def removed(db: Connection) -> set[str]:
    return set(db.scalars(sa.select(revisions.c.dag_id).where(revisions.c.removed)))
