"""Deletes what is older than the retention, one batch in each pass."""

from datetime import datetime, timedelta

from airflow_windsock.engine.steps import Step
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
        """Deletes a batch, if one is due."""
        self.step.run(now, lambda: self._prune(known_until - max(retention, pruning.SHORTEST_RETENTION)))

    def _prune(self, before: datetime) -> None:
        batch, self._batch = self._batch, max(self._batch // 8, 1)
        with self._lease.writing() as db, pruning.time_limit(db):
            if pruning.prune(db, before, batch):
                self.step.hurry()
        self._batch = min(2 * batch, pruning.LARGEST_BATCH)
