"""Finds an alert's failures that can be retried, and stores those that were until their outcome is known."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.events import State
from airflow_windsock.store.queries.filters import DagIds, in_dags
from airflow_windsock.store.statements import among, delete, insert
from airflow_windsock.store.tables import actions, alert_events, events, retries

# What the outcome of a retry has in common with the failure. A run's own events have no task.
_INSTANCE = (events.c.dag_id, events.c.run_id, events.c.task_id, events.c.map_index, events.c.iteration)


class FailedRun(NamedTuple):
    dag_id: str
    run_id: str
    seq: int  # of its newest failure in the alert


class FailedInstance(NamedTuple):
    seq: int  # of its newest failure in the alert
    task_id: str | None  # None for the run itself
    map_index: int
    iteration: int | None


@dataclass(frozen=True)
class PendingRetry:
    action_id: int
    alert_id: int
    author: str
    outcomes: list[State | None]  # one for each failure; None until it has ended again


def failed_runs(db: Connection, alert_id: int, dag_ids: DagIds, limit: int, offset: int) -> list[FailedRun]:
    """Returns the runs in which an alert has unresolved failures, the last to fail first."""
    query = _runs(db, alert_id, dag_ids).order_by(sa.desc("seq")).limit(limit).offset(offset)
    return [FailedRun(*row) for row in db.execute(query)]


def count_failed_runs(db: Connection, alert_id: int, dag_ids: DagIds) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(_runs(db, alert_id, dag_ids).subquery())) or 0


def runs_of(db: Connection, alert_id: int, dag_ids: DagIds, seqs: Collection[int]) -> list[FailedRun]:
    """Returns the runs of those of these failures that the alert holds unresolved."""
    query = _runs(db, alert_id, dag_ids).where(events.c.id.in_(seqs)).order_by(sa.desc("seq"))
    return [FailedRun(*row) for row in db.execute(query)]


def failed_instances(db: Connection, alert_id: int, run: FailedRun) -> list[FailedInstance]:
    """Returns what has failed in a run, up to the run's `seq`."""
    instance = (events.c.task_id, events.c.map_index, events.c.iteration)
    query = _unresolved(alert_id, sa.func.max(events.c.id), *instance).where(
        events.c.dag_id == run.dag_id, events.c.run_id == run.run_id, events.c.id <= run.seq
    )
    return [FailedInstance(*row) for row in db.execute(query.group_by(*instance))]


def last_action_id(db: Connection, alert_id: int) -> int:
    """Returns the id of an alert's latest retry, or 0."""
    query = sa.select(sa.func.max(actions.c.id)).where(
        actions.c.target == alert_id, actions.c.verb == "retry"
    )
    return db.scalar(query) or 0


def add(db: Connection, action_id: int, failures: Iterable[int], after_seq: int) -> None:
    """Stores the failures that an action retried. Only events after `after_seq` can be their outcomes."""
    insert(
        db, retries, ({"action_id": action_id, "event_id": seq, "after_seq": after_seq} for seq in failures)
    )


def pending(db: Connection, counted_until: int) -> list[PendingRetry]:
    """Returns the retries that the engine has announced, with their outcomes among the counted events."""
    query = (
        sa.select(actions.c.id, actions.c.target, actions.c.author, retries.c.after_seq, *_INSTANCE)
        .join_from(retries, actions, actions.c.id == retries.c.action_id)
        .join(events, events.c.id == retries.c.event_id)
        .where(actions.c.done)
    )
    instances = defaultdict(list)
    for row in db.execute(query.order_by(actions.c.id)):
        instances[tuple(row[:4])].append(tuple(row[4:]))
    found = []
    for (action_id, alert_id, author, after_seq), own in instances.items():
        ended = _endings(db, {each[:2] for each in own}, after_seq, counted_until)
        found.append(PendingRetry(action_id, alert_id, author, [ended.get(each) for each in own]))
    return found


def remove(db: Connection, action_ids: Collection[int]) -> None:
    delete(db, retries.c.action_id, list(action_ids))


def _endings(
    db: Connection, runs: Collection[tuple[Any, ...]], after_seq: int, until_seq: int
) -> dict[tuple[Any, ...], State]:
    """Returns how each instance of these runs first ended between two events."""
    query = (
        sa.select(events.c.state, *_INSTANCE)
        .where(events.c.id > after_seq, events.c.id <= until_seq)
        .where(events.c.kind != "condition", events.c.state != "retry", ~events.c.imported)
        .order_by(events.c.id.desc())
    )
    return {
        tuple(row[1:]): row.state
        for some in among(db, [events.c.dag_id, events.c.run_id], runs)
        for row in db.execute(query.where(some))
    }


def _runs(db: Connection, alert_id: int, dag_ids: DagIds) -> Any:
    run = (events.c.dag_id, events.c.run_id)
    query = _unresolved(alert_id, *run, sa.func.max(events.c.id).label("seq"))
    return query.where(*in_dags(db, dag_ids)).group_by(*run)


def _unresolved(alert_id: int, *columns: Any) -> Any:
    return (
        sa.select(*columns)
        .select_from(alert_events.join(events, events.c.id == alert_events.c.event_id))
        .where(alert_events.c.alert_id == alert_id, alert_events.c.mended_at.is_(None))
        .where(events.c.kind != "condition")
    )
