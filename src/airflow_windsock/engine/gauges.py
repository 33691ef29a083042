"""Keeps the metrics that come from Airflow's state, not from events. A fault here holds up no alert."""

import logging
from collections.abc import Callable
from datetime import datetime

from airflow_windsock import faults
from airflow_windsock.config import Metrics
from airflow_windsock.engine.census import CensusTaker
from airflow_windsock.engine.sampler import Sampler
from airflow_windsock.listeners.survey import Surveyor
from airflow_windsock.store import census
from airflow_windsock.store.lease import LeaseLostError, Tenure

log = logging.getLogger(__name__)


class Gauges:
    def __init__(self, tenure: Tenure, surveyor: Surveyor) -> None:
        self._tenure = tenure
        self._surveyor = surveyor
        self._sampler = Sampler(tenure, surveyor.metadata)
        self._census: CensusTaker | None = None
        self._census_may_be_stored = True
        self._faults: dict[str, str] = {}

    @property
    def fault(self) -> str | None:
        return "; ".join(self._faults.values()) or None

    def update(self, options: Metrics, now: datetime) -> None:
        """Does what is due."""
        self._attempt("sample", self._sampler.sample, now)
        if options.airflow_exporter:
            surveyor = self._surveyor
            self._census = self._census or CensusTaker(self._tenure, surveyor.metadata, surveyor.graphs)
            self._census_may_be_stored = True
            self._attempt("count", self._census.count, now)
        elif self._census_may_be_stored:
            self._attempt("count", self._drop_census, now)

    def _drop_census(self, _now: datetime) -> bool:
        """Or the old counts would be served for a moment when it is switched on again."""
        self._census = None
        with self._tenure.writing() as db:
            census.remove(db, census.revisions(db))
        self._census_may_be_stored = False
        return True

    def _attempt(self, verb: str, work: Callable[[datetime], bool], now: datetime) -> None:
        try:
            if work(now):
                self._faults.pop(verb, None)
        except LeaseLostError:
            raise
        except Exception as error:
            fault = f"Cannot {verb} Airflow's tasks for the metrics: {faults.describe(error)}"
            if fault != self._faults.get(verb):
                log.error("%s\n%s", fault, faults.place(error))
            self._faults[verb] = fault
