"""Stores the list of Airflow's DAGs, so that pages and scrapes need not query Airflow."""

from collections.abc import Collection, Iterable
from operator import itemgetter

from sqlalchemy.engine import Connection

from airflow_windsock.model.dags import Dag
from airflow_windsock.store import revisions
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.queries.filters import of_dags
from airflow_windsock.store.statements import delete, upsert
from airflow_windsock.store.tables import dags

CODEC: Codec[Dag] = Codec(Dag)


def load(db: Connection, dag_ids: Collection[str] | None = None) -> dict[str, Dag]:
    rows = sorted(of_dags(db, dags, ["body"], dag_ids), key=itemgetter(0))  # comparing whole rows is slow
    return {dag_id: CODEC.load(body) for dag_id, body in rows}


def get(db: Connection, dag_id: str) -> Dag | None:
    return load(db, [dag_id]).get(dag_id)


def save(db: Connection, changed: Iterable[Dag], removed: Collection[str] = ()) -> None:
    rows = [{"dag_id": dag.dag_id, "body": CODEC.dump(dag)} for dag in changed]
    upsert(db, dags, rows)
    revisions.revise(db, (row["dag_id"] for row in rows), removed=False)
    delete(db, dags.c.dag_id, removed)
    revisions.revise(db, removed, removed=True)
