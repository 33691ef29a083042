"""The DAGs that Airflow has now, kept so that pages and scrapes need not ask it."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.dags import Dag
from airflow_windsock.store import revisions
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.queries.filters import of_dags
from airflow_windsock.store.statements import batches, upsert
from airflow_windsock.store.tables import dags

CODEC: Codec[Dag] = Codec(Dag)


def load(db: Connection, dag_ids: Collection[str] | None = None) -> dict[str, Dag]:
    return {dag_id: CODEC.load(body) for dag_id, body in sorted(of_dags(db, dags, ["body"], dag_ids))}


def get(db: Connection, dag_id: str) -> Dag | None:
    body = db.scalar(sa.select(dags.c.body).where(dags.c.dag_id == dag_id))
    return None if body is None else CODEC.load(body)


def save(db: Connection, changed: Iterable[Dag], removed: Iterable[str] = ()) -> None:
    rows = [{"dag_id": dag.dag_id, "body": CODEC.dump(dag)} for dag in changed]
    upsert(db, dags, rows)
    revisions.revise(db, (row["dag_id"] for row in rows), removed=False)
    for batch in batches(removed):
        db.execute(dags.delete().where(dags.c.dag_id.in_(batch)))
        revisions.revise(db, batch, removed=True)
