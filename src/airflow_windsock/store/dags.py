"""The DAGs that Airflow has now, kept so that pages and scrapes need not ask it."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.dags import Dag
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.statements import batches, upsert
from airflow_windsock.store.tables import dags

CODEC: Codec[Dag] = Codec(Dag)


def load(db: Connection) -> dict[str, Dag]:
    return {row.dag_id: CODEC.load(row.body) for row in db.execute(sa.select(dags).order_by(dags.c.dag_id))}


def save(db: Connection, changed: Iterable[Dag], removed: Iterable[str] = ()) -> None:
    upsert(db, dags, [{"dag_id": dag.dag_id, "body": CODEC.dump(dag)} for dag in changed])
    for batch in batches(removed):
        db.execute(dags.delete().where(dags.c.dag_id.in_(batch)))
