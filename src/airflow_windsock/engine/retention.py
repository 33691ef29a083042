"""Deletes what is older than the retention, one batch in each pass."""

from datetime import datetime, timedelta

from airflow_windsock.engine.steps import Step
from airflow_windsock.model.totals import first_kept_day
from airflow_windsock.store import pruning
from airflow_windsock.store.leases import Lease

PRUNE_EVERY = timedelta(minutes=10)
LONGEST_BACKOFF = timedelta(hours=1)


class Pruner:
    """Prunes the store. After a failure it takes a smaller batch, in case the last one timed out."""

    def __init__(self, lease: Lease) -> None:
        self.step = Step("prune the store", PRUNE_EVERY, LONGEST_BACKOFF)
        self._lease = lease
        self._batch = pruning.LARGEST_BATCH

    def prune(self, retention: timedelta, now: datetime, known_until: datetime) -> None:
        self.step.run(now, lambda: self._prune(max(retention, pruning.SHORTEST_RETENTION), known_until))

    def _prune(self, retention: timedelta, known_until: datetime) -> None:
        batch, self._batch = self._batch, max(self._batch // 8, 1)
        with self._lease.writing() as db, pruning.time_limit(db):
            more_events = pruning.prune(db, known_until - retention, batch)
            if pruning.prune_totals(db, first_kept_day(known_until), batch) or more_events:
                self.step.hurry()
        self._batch = min(2 * batch, pruning.LARGEST_BATCH)
