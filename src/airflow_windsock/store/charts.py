"""Counts for charts. Each query reads one stretch of time through an index, whatever came before it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.events import Event, State
from airflow_windsock.store.events import CODEC
from airflow_windsock.store.holdings import load_events
from airflow_windsock.store.tables import events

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


def failures(db: Connection, starts: Sequence[datetime], dag_ids: DagIds) -> list[Tally]:
    key = (step_of(events.c.at, starts), events.c.kind, events.c.state)
    return [Tally(*row) for row in db.execute(_counting(sa.select(*key).where(*_failed(starts[0], dag_ids))))]


def outcomes(db: Connection, starts: Sequence[datetime], dag_ids: Collection[str]) -> dict[str, list[Tally]]:
    key = (events.c.dag_id, step_of(events.c.at, starts), events.c.kind, events.c.state)
    query = sa.select(*key).where(events.c.dag_id.in_(dag_ids), events.c.at >= starts[0])
    found: dict[str, list[Tally]] = {dag_id: [] for dag_id in dag_ids}
    for dag_id, *tally in db.execute(_counting(query)):
        found[dag_id].append(Tally(*tally))
    return found


def most_failing_dags(db: Connection, since: datetime, dag_ids: DagIds, limit: int) -> list[str]:
    finals = sa.func.count(sa.case((events.c.state == "failed", 1)))
    query = sa.select(events.c.dag_id).where(*_failed(since, dag_ids)).group_by(events.c.dag_id)
    return list(
        db.scalars(query.order_by(finals.desc(), sa.func.count().desc(), events.c.dag_id).limit(limit))
    )


def commonest_errors(db: Connection, since: datetime, dag_ids: DagIds, limit: int) -> list[Frequent]:
    latest, total = sa.func.max(events.c.id), sa.func.count()
    query = (
        sa.select(latest, total, sa.func.count(events.c.dag_id.distinct()))
        .where(*_failed(since, dag_ids), events.c.kind == "task")
        .group_by(events.c.fingerprint)
    )
    rows = db.execute(query.order_by(total.desc(), latest.desc()).limit(limit)).all()
    by_seq = load_events(db, (seq for seq, _, _ in rows))
    return [Frequent(by_seq[seq], count, dags) for seq, count, dags in rows if seq in by_seq]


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
    query = sa.select(events.c.id).where(events.c.at >= since, events.c.kind.in_(sorted({kind, "dag"})))
    if successes == "none":
        query = query.where(*_failed(since, dag_ids), events.c.kind == kind)
    elif successes == "all":
        query = query.where(events.c.state.in_(get_args(State)), *_of(dag_ids))
    else:
        failing = (
            sa.select(events.c.dag_id, events.c.task_id)
            .where(*_failed(since, dag_ids), events.c.kind == kind)
            .distinct()
            .limit(limit + 1)
            .subquery()
        )
        if db.scalar(sa.select(sa.func.count()).select_from(failing)) > limit:
            return None
        is_own = (events.c.task_id == failing.c.task_id) | (events.c.kind == "dag")
        query = query.where(sa.exists().where(events.c.dag_id == failing.c.dag_id, is_own))
    seqs = list(db.scalars(query.limit(limit + 1)))
    if len(seqs) > limit:
        return None
    by_seq = load_events(db, seqs)
    return [by_seq[seq] for seq in sorted(by_seq, key=lambda seq: (by_seq[seq].at, seq))]


def _counting(keys: Any) -> Any:
    """Through a subquery: PostgreSQL cannot group by an expression that has parameters."""
    inner = keys.subquery()
    return sa.select(*inner.c, sa.func.count()).group_by(*inner.c)


def _failed(since: datetime, dag_ids: DagIds) -> list[Any]:
    is_failure = events.c.state.in_(["failed", "retry"]) & (events.c.kind != "condition")
    return [is_failure, events.c.at >= since, *_of(dag_ids)]


def _of(dag_ids: DagIds) -> list[Any]:
    return [] if dag_ids is None else [events.c.dag_id.in_(dag_ids)]
