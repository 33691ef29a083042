"""Counts for charts. Each query reads one stretch of time through an index, whatever came before it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.events import Event, State
from airflow_windsock.store.events import CODEC
from airflow_windsock.store.holdings import load_events
from airflow_windsock.store.statements import among
from airflow_windsock.store.tables import IS_FAILURE, IS_NOTABLE, events

DagIds = Collection[str] | None  # None for all
Successes = Literal["none", "mending", "all"]  # "mending": of whatever has failed, and of its DAG's runs


class Tally(NamedTuple):
    step: int
    kind: str
    state: str
    total: int


class Frequent(NamedTuple):
    latest: Event
    total: int
    dags: int


class TaskTally(NamedTuple):
    task_id: str
    state: str
    total: int
    mean_seconds: float | None
    longest_seconds: float | None


def step_of(column: Any, starts: Sequence[datetime]) -> Any:
    """The index of the step that a time is in. Databases share no arithmetic on times."""
    later_steps = [(column >= start, index) for index, start in enumerate(starts) if index]
    return sa.case(*reversed(later_steps), else_=0).label("step")


def in_dags(db: Connection, dag_ids: DagIds) -> list[Any]:
    if dag_ids is None:
        return []
    if db.dialect.name == "postgresql":  # one parameter, as a user may have thousands of DAGs
        return [events.c.dag_id == sa.any_(sa.cast(list(dag_ids), sa.ARRAY(sa.Text)))]
    return [events.c.dag_id.in_(dag_ids)]


def failures(db: Connection, starts: Sequence[datetime], dag_ids: DagIds) -> list[Tally]:
    key = (step_of(events.c.at, starts), events.c.kind, events.c.state)
    failed = _failed(db, starts[0], dag_ids)
    return [Tally(*row) for row in db.execute(_counting(sa.select(*key).where(*failed)))]


def outcomes(db: Connection, starts: Sequence[datetime], dag_ids: Collection[str]) -> dict[str, list[Tally]]:
    """Of runs, and of the tasks that failed."""
    key = (events.c.dag_id, step_of(events.c.at, starts), events.c.kind, events.c.state)
    query = sa.select(*key).where(IS_NOTABLE, events.c.dag_id.in_(dag_ids), events.c.at >= starts[0])
    found: dict[str, list[Tally]] = {dag_id: [] for dag_id in dag_ids}
    for dag_id, *tally in db.execute(_counting(query)):
        found[dag_id].append(Tally(*tally))
    return found


def most_failing_dags(db: Connection, since: datetime, dag_ids: DagIds, limit: int) -> list[str]:
    finals = sa.func.count(sa.case((events.c.state == "failed", 1)))
    query = sa.select(events.c.dag_id).where(*_failed(db, since, dag_ids)).group_by(events.c.dag_id)
    return list(
        db.scalars(query.order_by(finals.desc(), sa.func.count().desc(), events.c.dag_id).limit(limit))
    )


def commonest_errors(db: Connection, since: datetime, dag_ids: DagIds, limit: int) -> list[Frequent]:
    in_each_dag = (
        sa.select(
            events.c.fingerprint, sa.func.max(events.c.id).label("latest"), sa.func.count().label("total")
        )
        .where(*_failed(db, since, dag_ids), events.c.kind == "task")
        .group_by(events.c.fingerprint, events.c.dag_id)
        .subquery()
    )
    latest, total = sa.func.max(in_each_dag.c.latest), sa.func.sum(in_each_dag.c.total)
    query = sa.select(latest, total, sa.func.count()).group_by(in_each_dag.c.fingerprint)
    rows = db.execute(query.order_by(total.desc(), latest.desc()).limit(limit)).all()
    by_seq = load_events(db, (seq for seq, _, _ in rows))
    return [Frequent(by_seq[seq], int(count), dags) for seq, count, dags in rows if seq in by_seq]


def tasks(db: Connection, dag_id: str, since: datetime) -> list[TaskTally]:
    key, duration = (events.c.task_id, events.c.state), events.c.duration
    query = sa.select(*key, sa.func.count(), sa.func.avg(duration), sa.func.max(duration)).where(
        events.c.dag_id == dag_id, events.c.at >= since, events.c.kind == "task"
    )
    return [TaskTally(*row) for row in db.execute(query.group_by(*key))]


def last_runs(db: Connection, dag_id: str, since: datetime, limit: int) -> list[Event]:
    """Oldest first."""
    query = sa.select(events.c.body).where(
        events.c.dag_id == dag_id, events.c.at >= since, events.c.kind == "dag"
    )
    return [CODEC.load(body) for body in db.scalars(query.order_by(events.c.at.desc()).limit(limit))][::-1]


def around_failures(
    db: Connection, since: datetime, dag_ids: DagIds, kind: str, successes: Successes, limit: int
) -> list[Event] | None:
    """The failures of tasks or of runs, with some of the successes, in order. None if they are too many."""
    failed = [*_failed(db, since, dag_ids), events.c.kind == kind]
    # The index on the time starts with the state.
    recent = [events.c.state.in_(get_args(State)), events.c.at >= since]
    if successes == "none":
        selections = [failed]
    elif successes == "all":
        selections = [[*recent, events.c.kind.in_(sorted({kind, "dag"})), *in_dags(db, dag_ids)]]
    else:
        failing = sa.select(events.c.dag_id, events.c.task_id).where(*failed).distinct()
        slots = db.execute(failing.limit(limit + 1)).all()
        tasks = among(db, [events.c.dag_id, events.c.task_id], slots if kind == "task" else ())
        of_runs = [events.c.kind == "dag", *in_dags(db, {dag_id for dag_id, _ in slots})]
        selections = [[*recent, *of_runs], *([*recent, events.c.kind == "task", some] for some in tasks)]
    seqs: list[int] = []
    for conditions in selections:
        seqs += db.scalars(sa.select(events.c.id).where(*conditions).limit(limit + 1 - len(seqs)))
        if len(seqs) > limit:
            return None
    by_seq = load_events(db, seqs)
    return [by_seq[seq] for seq in sorted(by_seq, key=lambda seq: (by_seq[seq].at, seq))]


def _counting(keys: Any) -> Any:
    """Through a subquery: PostgreSQL cannot group by an expression that has parameters."""
    inner = keys.subquery()
    return sa.select(*inner.c, sa.func.count()).group_by(*inner.c)


def _failed(db: Connection, since: datetime, dag_ids: DagIds) -> list[Any]:
    return [IS_FAILURE, events.c.kind != "condition", events.c.at >= since, *in_dags(db, dag_ids)]
