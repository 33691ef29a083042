"""Renders airflow-exporter's metrics from the state counts that the engine stores."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import partial
from threading import Lock

from sqlalchemy.engine import Connection

from airflow_windsock.config import Config
from airflow_windsock.metrics import state
from airflow_windsock.metrics.exposition import Family, PageSection, chunk, escaped, labelled
from airflow_windsock.metrics.render_cache import DagSeries, RenderCache
from airflow_windsock.store import state_counts
from airflow_windsock.store.database import Store
from airflow_windsock.store.key_values import SAMPLE, Sample
from airflow_windsock.store.state_counts import StateCounts

RUNS = Family("airflow_dag_status", "gauge", "Runs that Airflow holds, by state.")
LAST_RUN = Family("airflow_dag_last_status", "gauge", "1 for the state of the run that changed last.")
TASKS = Family("airflow_task_status", "gauge", "Task instances that Airflow holds, by state.")
DURATION = Family(
    "airflow_dag_run_duration", "gauge", "Seconds for which the oldest running run has been going."
)

_RUN_STATES = ("queued", "running", "success", "failed")
_IDENTIFYING = ("dag_id", "task_id", "status")  # with one of these overridden, two series could be the same


class ExporterPage:
    """The page at airflow-exporter's path. It renders only the DAGs that changed since the last scrape."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._cache = RenderCache((RUNS, LAST_RUN, TASKS))

    def read(self, store: Store, config: Config, now: datetime) -> list[PageSection]:
        with self._lock, store.reading() as db:
            self._cache.update(state_counts.revisions(db), partial(_series_by_dag, db))
            running_since = (SAMPLE.get(db) or Sample()).running_since
            return [
                *self._cache.sections(),
                state.ages(DURATION, running_since, self._cache.series_by_dag, now),
            ]


def _series_by_dag(db: Connection, dag_ids: Collection[str] | None) -> dict[str, DagSeries]:
    return {dag_id: _dag_series(dag_id, each) for dag_id, each in state_counts.load(db, dag_ids).items()}


def _dag_series(dag_id: str, count: StateCounts) -> DagSeries:
    own = {"dag_id": dag_id} | _usable(count.labels)
    of_runs = labelled({"owner": count.owner, "paused": str(count.paused).lower()} | own)
    of_tasks = labelled({"owner": count.owner} | own)
    runs = (
        RUNS.line(f'{of_runs},status="{escaped(status)}"', number) for status, number in count.runs.items()
    )
    last = (
        LAST_RUN.line(f'{of_runs},status="{status}"', status == count.last_state)
        for status in (_RUN_STATES if count.last_state else ())
    )
    tasks = (
        f'{TASKS.name}{{{of_tasks},status="{escaped(status)}",task_id="{escaped(task_id)}"}} {number}.0\n'
        for task_id, status, number in count.tasks
    )
    return DagSeries(labelled(own), [chunk(runs), chunk(last), chunk(tasks)])


def _usable(labels: dict[str, str]) -> dict[str, str]:
    """Returns the labels that a DAG may add. An invalid character becomes "_", as in airflow-exporter."""
    named = {re.sub("^[0-9]|[^a-zA-Z0-9_]", "_", name): value for name, value in labels.items()}
    return {
        name: value
        for name, value in named.items()
        if name and name not in _IDENTIFYING and not name.startswith("__")
    }
