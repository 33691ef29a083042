"""Updates the daily totals, for a limited time in each pass."""

from datetime import datetime, timedelta
from time import monotonic

from airflow_windsock.engine.steps import Step
from airflow_windsock.services.totals import count_some
from airflow_windsock.store.key_values import TOTALS_SEQ
from airflow_windsock.store.leases import Lease

COUNT_EVERY = timedelta(seconds=15)
LONGEST_BACKOFF = timedelta(minutes=5)
SECONDS_PER_PASS = 0.5  # notifications wait meanwhile


class TotalsCounter:
    """The engine's step that updates the daily totals."""

    def __init__(self, lease: Lease) -> None:
        self.step = Step("update the daily totals", COUNT_EVERY, LONGEST_BACKOFF)
        self._lease = lease
        with lease.writing() as db:
            TOTALS_SEQ.setdefault(db, 0)  # from now on, pruning waits for this step

    def count(self, now: datetime) -> None:
        self.step.run(now, lambda: self._count(now))

    def _count(self, now: datetime) -> None:
        stop_at = monotonic() + SECONDS_PER_PASS
        while count_some(self._lease.store, self._lease.writing, now):
            if monotonic() > stop_at:
                self.step.hurry()
                return
