"""Keeps the daily totals up to date with the stored events, also with those from before there were totals."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime

from sqlalchemy.engine import Connection

from airflow_windsock.model.totals import Totals, add_days, day_of, first_kept_day, start_of
from airflow_windsock.store import daily_totals, deadlines, events, run_ends
from airflow_windsock.store.database import Store
from airflow_windsock.store.key_values import TOTALS_SEQ

RUNS_PER_BATCH = 2000
DAYS_PER_BATCH = 2000

Writing = Callable[[], AbstractContextManager[Connection]]


def count_some(store: Store, writing: Writing, now: datetime) -> bool:
    """Does one batch of the work, and returns whether more may be left.

    An engine and an import may both call this: each commits only if what it read is still current.
    """
    return _copy_run_ends(store, writing, now) or _compute_stale_days(store, writing, now)


def _copy_run_ends(store: Store, writing: Writing, now: datetime) -> bool:
    """Returns whether more events wait."""
    with store.reading() as db:
        seq = TOTALS_SEQ.get(db) or 0
        batch = events.following(db, seq, ["dag"], start_of(first_kept_day(now)), RUNS_PER_BATCH)
    if batch.seq > seq:
        with writing() as db:
            if (TOTALS_SEQ.get(db) or 0) != seq:
                return True
            daily_totals.mark_stale(db, run_ends.add(db, batch.events))
            TOTALS_SEQ.put(db, batch.seq)
    return not batch.is_last


def _compute_stale_days(store: Store, writing: Writing, now: datetime) -> bool:
    """Returns whether there were any."""
    with store.reading() as db:
        stale = daily_totals.stale(db, day_of(now), DAYS_PER_BATCH)
        if stale is None:
            return False
        dag_ids, start = list(stale.revisions), start_of(stale.since)
        [earlier] = daily_totals.before(db, [stale.since], dag_ids)
        ends, results = run_ends.since(db, dag_ids, start), deadlines.since(db, dag_ids, start)
    computed = {
        dag_id: list(add_days(earlier.get(dag_id, Totals()), ends.get(dag_id, ()), results.get(dag_id, ())))
        for dag_id in dag_ids
    }
    with writing() as db:
        daily_totals.replace(db, stale, computed)
    return True
