"""Keeps the metrics that come from Airflow's state, not from events. A fault here holds up no alert."""

from datetime import datetime, timedelta

from airflow_windsock.config import Metrics
from airflow_windsock.engine.conditions.live_facts import Surveyor
from airflow_windsock.engine.metrics.sampler import SAMPLE_EVERY, Sampler
from airflow_windsock.engine.metrics.state_counter import CATCH_UP_EVERY, COUNT_EVERY, CensusTaker
from airflow_windsock.engine.steps import Step, fault_of
from airflow_windsock.store import state_counts
from airflow_windsock.store.leases import Tenure

LONGEST_BACKOFF = timedelta(minutes=2)


class Gauges:
    def __init__(self, tenure: Tenure, surveyor: Surveyor) -> None:
        self._tenure = tenure
        self._surveyor = surveyor
        self._sampler = Sampler(tenure, surveyor.metadata)
        self._census: CensusTaker | None = None
        self._census_may_be_stored = True
        self._sampling = Step("sample Airflow's tasks for the metrics", SAMPLE_EVERY, LONGEST_BACKOFF)
        self._counting = Step("count Airflow's tasks for the metrics", COUNT_EVERY, LONGEST_BACKOFF)
        self.steps = (self._sampling, self._counting)

    @property
    def fault(self) -> str | None:
        return fault_of(self.steps)

    def update(self, options: Metrics, now: datetime) -> None:
        """Does what is due."""
        self._sampling.run(now, self._sampler.sample)
        if options.airflow_exporter:
            self._counting.run(now, lambda: self._count(now))
        elif self._census_may_be_stored:
            self._counting.run(now, self._drop_census)

    def _count(self, now: datetime) -> None:
        surveyor = self._surveyor
        self._census = self._census or CensusTaker(self._tenure, surveyor.metadata, surveyor.graphs)
        self._census_may_be_stored = True
        if self._census.count(now):
            self._counting.hurry(CATCH_UP_EVERY)

    def _drop_census(self) -> None:
        """Removes the stored counts, which would be served for a moment if they were switched on again."""
        self._census = None
        with self._tenure.writing() as db:
            state_counts.remove(db, state_counts.revisions(db))
        self._census_may_be_stored = False
