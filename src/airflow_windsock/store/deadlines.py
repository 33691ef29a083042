"""Stores whether each deadline was met. A result can still change to missed until it is counted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions.deadline_results import DeadlineResult
from airflow_windsock.store import counters, daily_totals
from airflow_windsock.store.columns import hash_of
from airflow_windsock.store.statements import BATCH, among, update, upsert
from airflow_windsock.store.tables import deadlines

COUNTER = "deadlines"
_RESULTS = {True: "met", False: "missed"}
_deadline = deadlines.c


class DeadlineCount(NamedTuple):
    rule: str
    dag_id: str
    task_id: str | None
    met: bool
    total: int


def record(db: Connection, results: Iterable[DeadlineResult]) -> None:
    """Stores results. Runs and tasks that share a deadline meet it only if none of them misses it."""
    misses_last = sorted(results, key=lambda each: not each.met)
    new = {hash_of(each.rule, each.dag_id, each.at.timestamp()): each for each in misses_last}
    is_final = _deadline.counted | ~_deadline.met
    for some in list(among(db, [_deadline.id], [(key,) for key in new])):
        for key in db.scalars(sa.select(_deadline.id).where(some, is_final)):
            del new[key]
    upsert(db, deadlines, [{"id": key, "counted": False, **each._asdict()} for key, each in new.items()])
    # `increase()` misses a series' first step unless it was scraped at zero before.
    zeros = {(each.rule, each.dag_id, result): 0 for each in new.values() for result in _RESULTS.values()}
    counters.increment_all(db, COUNTER, zeros)


def any_to_count(db: Connection, until: datetime) -> bool:
    query = sa.select(_deadline.id).where(_deadline.counted == sa.false(), _deadline.at <= until)
    return db.scalar(query.limit(1)) is not None


def count_passed(db: Connection, until: datetime) -> None:
    """Adds a batch of the deadlines that have passed to the counter and the daily totals."""
    query = sa.select(deadlines).where(_deadline.counted == sa.false(), _deadline.at <= until)
    rows = db.execute(query.limit(BATCH)).all()
    update(db, deadlines, "id", "counted", {row.id: True for row in rows})
    counters.increment_all(db, COUNTER, Counter((row.rule, row.dag_id, _RESULTS[row.met]) for row in rows))
    daily_totals.mark_stale(db, [(row.dag_id, row.at) for row in rows])


def since(
    db: Connection, dag_ids: Collection[str], start: datetime
) -> dict[str, list[tuple[datetime, bool]]]:
    """Returns each DAG's counted deadlines, and whether each was met."""
    query = sa.select(_deadline.dag_id, _deadline.at, _deadline.met).where(
        _deadline.dag_id.in_(dag_ids), _deadline.at >= start, _deadline.counted
    )
    found = defaultdict(list)
    for dag_id, at, met in db.execute(query):
        found[dag_id].append((at, met))
    return found


def counts(db: Connection, start: datetime, until: datetime) -> list[DeadlineCount]:
    group = (_deadline.rule, _deadline.dag_id, _deadline.task_id, _deadline.met)
    query = sa.select(*group, sa.func.count()).where(_deadline.at >= start, _deadline.at < until)
    return [DeadlineCount(*row) for row in db.execute(query.group_by(*group))]
