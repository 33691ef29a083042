"""The page that Prometheus scrapes."""

from datetime import datetime
from functools import partial
from threading import Lock

from airflow_windsock.config import Config, Metrics
from airflow_windsock.metrics import exposition, health, outcomes, state
from airflow_windsock.metrics.exposition import Section
from airflow_windsock.metrics.render_cache import Shelf
from airflow_windsock.store import key_values, revisions
from airflow_windsock.store.database import Store
from airflow_windsock.store.occurrences import SAMPLE, Sample

CONTENT_TYPE = exposition.TEXT


class Page:
    """Shows all that the store has counted, and renders only the DAGs that changed since it was last read."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._shelf = Shelf(outcomes.FAMILIES)
        self._options: Metrics | None = None

    def read(self, store: Store, config: Config, now: datetime) -> list[Section]:
        with self._lock, store.reading() as db:
            if config.metrics != self._options:
                self._shelf, self._options = Shelf(outcomes.FAMILIES), config.metrics
            pulse = key_values.PULSE.get(db) or key_values.Pulse("", revises=True)
            marks = revisions.load(db) if pulse.revises else None
            self._shelf.update(marks, partial(outcomes.chapters, db, config.metrics))
            return [
                *self._shelf.sections(),
                *state.sections(SAMPLE.get(db) or Sample(), self._shelf.chapters, now),
                *health.sections(db, config, pulse, now),
            ]


def render(store: Store, config: Config, now: datetime) -> bytes:
    """The whole page, with nothing kept for the next time."""
    return exposition.write(Page().read(store, config, now))
