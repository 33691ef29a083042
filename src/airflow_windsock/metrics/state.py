"""Renders the gauges of Airflow's own state from the sample that the engine last stored."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from math import inf

from airflow_windsock.metrics.exposition import Family, PageSection, chunk
from airflow_windsock.metrics.render_cache import DagSeries
from airflow_windsock.store.key_values import Sample

RUN_AGE = Family(
    "windsock_dag_run_age_seconds", "gauge", "For how long the oldest running run has been going."
)
TASKS = Family("windsock_active_tasks", "gauge", "Tasks that are running or waiting to, by state.")
QUEUED = Family(
    "windsock_task_queued_seconds", "gauge", "For how long the oldest queued task has been queued."
)
SLOTS = Family("windsock_pool_slots", "gauge", "The size of a pool.")
USED = Family("windsock_pool_used_slots", "gauge", "Slots that tasks hold.")
WANTED = Family("windsock_pool_wanted_slots", "gauge", "Slots that scheduled tasks wait for.")
BEAT = Family("windsock_scheduler_heartbeat_age_seconds", "gauge", "Time since a scheduler's last heartbeat.")
IMPORT_ERRORS = Family("windsock_import_errors", "gauge", "DAG files that fail to import.")


def sections(sample: Sample, series_by_dag: Mapping[str, DagSeries], now: datetime) -> Iterator[PageSection]:
    yield ages(RUN_AGE, sample.running_since, series_by_dag, now)
    tasks = (
        TASKS.line(f'{dag_series.labels},state="{state}"', number)
        for dag_id, dag_series in series_by_dag.items()
        if dag_id in sample.tasks
        for state, number in sample.tasks[dag_id].items()
    )
    yield TASKS.prewritten([chunk(tasks)])
    yield ages(QUEUED, sample.queued_since, series_by_dag, now)

    pools = {(name,): pool for name, pool in sample.pools.items()}
    yield SLOTS.section(
        ["pool"], {key: inf if each.slots is None else each.slots for key, each in pools.items()}
    )
    yield USED.section(["pool"], {key: each.used for key, each in pools.items()})
    yield WANTED.section(["pool"], {key: each.wanted for key, each in pools.items()})
    yield BEAT.single(age(sample.scheduler_beat_at, now) if sample.scheduler_beat_at else None)
    yield IMPORT_ERRORS.single(sample.import_errors)


def ages(
    family: Family, since: Mapping[str, datetime], series_by_dag: Mapping[str, DagSeries], now: datetime
) -> PageSection:
    lines = (
        family.line(each.labels, age(since[id_], now)) for id_, each in series_by_dag.items() if id_ in since
    )
    return family.prewritten([chunk(lines)])


def age(since: datetime, now: datetime) -> float:
    """Returns the seconds since a time, and never less than 0: another machine's clock may be ahead."""
    return max((now - since).total_seconds(), 0)
