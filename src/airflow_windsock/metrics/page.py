"""Assembles the page that Prometheus scrapes."""

from datetime import datetime
from functools import partial
from threading import Lock

from airflow_windsock.config import Config, Metrics
from airflow_windsock.metrics import health, outcomes, state
from airflow_windsock.metrics.exposition import PageSection
from airflow_windsock.metrics.render_cache import RenderCache
from airflow_windsock.store import revisions
from airflow_windsock.store.database import Store
from airflow_windsock.store.key_values import ENGINE_STATUS, SAMPLE, EngineStatus, Sample


class Page:
    """The page of Windsock's own metrics. It renders only the DAGs that changed since the last scrape."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._cache = RenderCache(outcomes.FAMILIES)
        self._options: Metrics | None = None

    def read(self, store: Store, config: Config, now: datetime) -> list[PageSection]:
        with self._lock, store.reading() as db:
            if config.metrics != self._options:
                self._cache, self._options = RenderCache(outcomes.FAMILIES), config.metrics
            engine_status = ENGINE_STATUS.get(db) or EngineStatus("")
            self._cache.update(revisions.load(db), partial(outcomes.series_of_dags, db, config.metrics))
            return [
                *self._cache.sections(),
                *state.sections(SAMPLE.get(db) or Sample(), self._cache.series_by_dag, now),
                *health.sections(db, config, engine_status, now),
            ]
