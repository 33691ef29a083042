"""Stores how many of each DAG's runs and tasks are in each state, for airflow-exporter's metrics."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.store.codec import Codec
from airflow_windsock.store.columns import hash_of
from airflow_windsock.store.queries.filters import of_dags
from airflow_windsock.store.statements import delete, upsert
from airflow_windsock.store.tables import census


@dataclass(frozen=True, kw_only=True)
class StateCounts:
    owner: str  # all of the DAG's owners, as Airflow joins them
    paused: bool
    labels: dict[str, str]  # the DAG's `params.labels`
    runs: dict[str, int]  # by state
    last_state: str | None  # of the run that changed last
    tasks: list[tuple[str, str, int]]  # task, state and number


CODEC: Codec[StateCounts] = Codec(StateCounts)


def revisions(db: Connection) -> dict[str, str]:
    return {row[0]: row[1] for row in db.execute(sa.select(census.c.dag_id, census.c.revision)).all()}


def load(db: Connection, dag_ids: Collection[str] | None = None) -> dict[str, StateCounts]:
    return {dag_id: CODEC.load(body) for dag_id, body in of_dags(db, census, ["body"], dag_ids)}


def save(db: Connection, counted: Mapping[str, StateCounts], stored: Mapping[str, str]) -> None:
    """Writes the counts that differ from the `stored` revisions."""
    bodies = {dag_id: CODEC.dump(each) for dag_id, each in counted.items()}
    rows = [{"dag_id": dag_id, "revision": hash_of(body), "body": body} for dag_id, body in bodies.items()]
    upsert(db, census, [row for row in rows if row["revision"] != stored.get(row["dag_id"])])


def remove(db: Connection, dag_ids: Iterable[str]) -> None:
    delete(db, census.c.dag_id, dag_ids)
