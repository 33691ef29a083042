"""The page that Prometheus scrapes."""

from datetime import datetime
from functools import partial
from threading import Lock

from airflow_windsock.config import Config, Metrics
from airflow_windsock.metrics import exposition, health, outcomes, state
from airflow_windsock.metrics.exposition import FamilyChunks
from airflow_windsock.metrics.render_cache import RenderCache
from airflow_windsock.store import key_values, revisions
from airflow_windsock.store.database import Store
from airflow_windsock.store.occurrences import SAMPLE, Sample

CONTENT_TYPE = exposition.TEXT


class Page:
    """Shows all that the store has counted, and renders only the DAGs that changed since it was last read."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._cache = RenderCache(outcomes.FAMILIES)
        self._options: Metrics | None = None

    def read(self, store: Store, config: Config, now: datetime) -> list[FamilyChunks]:
        with self._lock, store.reading() as db:
            if config.metrics != self._options:
                self._cache, self._options = RenderCache(outcomes.FAMILIES), config.metrics
            engine_status = key_values.ENGINE_STATUS.get(db) or key_values.EngineStatus("", revises=True)
            marks = revisions.load(db) if engine_status.revises else None
            self._cache.update(marks, partial(outcomes.series_of_dags, db, config.metrics))
            return [
                *self._cache.sections(),
                *state.sections(SAMPLE.get(db) or Sample(), self._cache.series_by_dag, now),
                *health.sections(db, config, engine_status, now),
            ]


def render(store: Store, config: Config, now: datetime) -> bytes:
    """The whole page, with nothing kept for the next time."""
    return exposition.write(Page().read(store, config, now))
