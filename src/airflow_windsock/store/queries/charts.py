"""Counts events for charts. Each query reads one time range through an index, however long the history."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.events import Event
from airflow_windsock.store.events import CODEC
from airflow_windsock.store.queries.alert_records import load_events
from airflow_windsock.store.queries.filters import DagIds, failed_since
from airflow_windsock.store.tables import IS_NOTABLE, events


class StepCount(NamedTuple):
    step: int
    kind: str
    state: str
    total: int


class Frequent(NamedTuple):
    latest: Event
    total: int
    dags: int


class TaskCount(NamedTuple):
    task_id: str
    state: str
    total: int
    mean_seconds: float | None
    longest_seconds: float | None


def step_of(column: Any, starts: Sequence[datetime]) -> Any:
    """Returns the index of the step that a time is in. The databases share no arithmetic on times."""
    later_steps = [(column >= start, index) for index, start in enumerate(starts) if index]
    return sa.case(*reversed(later_steps), else_=0).label("step")


def failures(db: Connection, starts: Sequence[datetime], dag_ids: DagIds) -> list[StepCount]:
    key = (step_of(events.c.at, starts), events.c.kind, events.c.state)
    failed = failed_since(db, starts[0], dag_ids)
    return [StepCount(*row) for row in db.execute(_counting(sa.select(*key).where(*failed)))]


def outcomes(
    db: Connection, starts: Sequence[datetime], dag_ids: Collection[str]
) -> dict[str, list[StepCount]]:
    """Counts each DAG's runs and failed tries, by step."""
    key = (events.c.dag_id, step_of(events.c.at, starts), events.c.kind, events.c.state)
    query = sa.select(*key).where(IS_NOTABLE, events.c.dag_id.in_(dag_ids), events.c.at >= starts[0])
    found: dict[str, list[StepCount]] = {dag_id: [] for dag_id in dag_ids}
    for dag_id, *counted in db.execute(_counting(query)):
        found[dag_id].append(StepCount(*counted))
    return found


def most_failing_dags(db: Connection, since: datetime, dag_ids: DagIds, limit: int) -> list[str]:
    finals = sa.func.count(sa.case((events.c.state == "failed", 1)))
    query = sa.select(events.c.dag_id).where(*failed_since(db, since, dag_ids)).group_by(events.c.dag_id)
    return list(
        db.scalars(query.order_by(finals.desc(), sa.func.count().desc(), events.c.dag_id).limit(limit))
    )


def commonest_errors(db: Connection, since: datetime, dag_ids: DagIds, limit: int) -> list[Frequent]:
    in_each_dag = (
        sa.select(
            events.c.fingerprint, sa.func.max(events.c.id).label("latest"), sa.func.count().label("total")
        )
        .where(*failed_since(db, since, dag_ids), events.c.kind == "task")
        .group_by(events.c.fingerprint, events.c.dag_id)
        .subquery()
    )
    latest, total = sa.func.max(in_each_dag.c.latest), sa.func.sum(in_each_dag.c.total)
    query = sa.select(latest, total, sa.func.count()).group_by(in_each_dag.c.fingerprint)
    rows = db.execute(query.order_by(total.desc(), latest.desc()).limit(limit)).all()
    by_seq = load_events(db, (seq for seq, _, _ in rows))
    return [Frequent(by_seq[seq], int(count), dags) for seq, count, dags in rows if seq in by_seq]


def tasks(db: Connection, dag_id: str, since: datetime) -> list[TaskCount]:
    key, duration = (events.c.task_id, events.c.state), events.c.duration
    query = sa.select(*key, sa.func.count(), sa.func.avg(duration), sa.func.max(duration)).where(
        events.c.dag_id == dag_id, events.c.at >= since, events.c.kind == "task"
    )
    return [TaskCount(*row) for row in db.execute(query.group_by(*key))]


def last_runs(db: Connection, dag_id: str, since: datetime, limit: int) -> list[Event]:
    """Returns a DAG's latest runs, oldest first."""
    query = sa.select(events.c.body).where(
        events.c.dag_id == dag_id, events.c.at >= since, events.c.kind == "dag"
    )
    return [CODEC.load(body) for body in db.scalars(query.order_by(events.c.at.desc()).limit(limit))][::-1]


def _counting(keys: Any) -> Any:
    """Counts rows by key, in a subquery: PostgreSQL cannot group by an expression that has parameters."""
    inner = keys.subquery()
    return sa.select(*inner.c, sa.func.count()).group_by(*inner.c)
