"""These queries read a failure's surroundings: earlier runs, the DAG's version, schedule and assets."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from airflow_windsock.host.db import runs, tables
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.records import TaskKey
from airflow_windsock.host.db.tables import dag, serialized_dag


class ListedRun(NamedTuple):
    run_id: str
    state: str


def newest_runs(reading: Reading, dag_ids: Collection[str], most: int) -> dict[str, list[ListedRun]]:
    """Return each DAG's newest runs, oldest first."""
    found = runs.latest(reading, dag_ids, most)
    return {dag_id: [ListedRun(row.run_id, row.state) for row in rows] for dag_id, rows in found.items()}


def task_states(reading: Reading, tasks: Collection[TaskKey]) -> dict[TaskKey, set[str | None]]:
    """Return the states of these tasks. A mapped task can have several in one run."""
    task = reading.layout.task_instance.c
    key = (task.dag_id, task.run_id, task.task_id)
    query = sa.select(*key, task.state).where(reading.layout.is_current).distinct()
    found = defaultdict(set)
    for dag_id, run_id, task_id, state in reading.rows_matching(query, key, tasks):
        found[dag_id, run_id, task_id].add(state)
    return dict(found)


def version_times(reading: Reading, dag_ids: Collection[str]) -> dict[str, datetime]:
    """Return when each DAG's version appeared. Airflow 2 rewrites its only one when the hash changes."""
    row = serialized_dag.c
    at = row.created_at if reading.schema.is_airflow_3 else row.last_updated
    query = sa.select(row.dag_id, sa.func.max(at)).group_by(row.dag_id)
    return dict(reading.rows_among(query, row.dag_id, dag_ids))


def next_runs(reading: Reading, dag_ids: Collection[str]) -> dict[str, datetime]:
    due = dag.c.next_dagrun_create_after
    query = sa.select(dag.c.dag_id, due).where(due.is_not(None), reading.schema.dag_takes_runs)
    return dict(reading.rows_among(query, dag.c.dag_id, dag_ids))


def consumers(reading: Reading, dag_ids: Collection[str]) -> dict[tuple[str, str], set[str]]:
    """Return, by DAG and task, the DAGs that are scheduled on an asset which that task updates."""
    if reading.schema.is_airflow_3:
        outlet, schedule = tables.task_outlet_asset_reference, tables.dag_schedule_asset_reference
        same_asset = outlet.c.asset_id == schedule.c.asset_id
    else:
        outlet, schedule = tables.task_outlet_dataset_reference, tables.dag_schedule_dataset_reference
        same_asset = outlet.c.dataset_id == schedule.c.dataset_id
    query = (
        sa.select(outlet.c.dag_id, outlet.c.task_id, schedule.c.dag_id)
        .select_from(outlet.join(schedule, same_asset).join(dag, dag.c.dag_id == schedule.c.dag_id))
        .where(reading.schema.dag_is_active, reading.schema.dag_takes_runs)
    )
    found = defaultdict(set)
    for dag_id, task_id, consumer in reading.rows_among(query, outlet.c.dag_id, dag_ids):
        found[dag_id, task_id].add(consumer)
    return dict(found)
