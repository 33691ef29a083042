"""These queries read the current state of runs and tasks, and how long they usually take."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from statistics import median
from typing import Any

import sqlalchemy as sa

from airflow_windsock.alerts.conditions.facts import FEWEST_RUNS, FINISHED, WAITING, Run, Task
from airflow_windsock.base.batches import batches
from airflow_windsock.host.db.metadata import KEYS_PER_QUERY, Reading
from airflow_windsock.host.db.records import TaskKey, iteration_of
from airflow_windsock.host.db.runs import OPEN, RUN_TYPES, in_open_state, latest
from airflow_windsock.host.db.tables import dag, dag_run

RECENT_RUNS = 20  # the sample for a median

RunIds = tuple[str, str]  # DAG and run
_run = dag_run.c


def open_runs(reading: Reading) -> list[Run]:
    return _runs(reading, map(in_open_state, OPEN))


def named_runs(reading: Reading, keys: Collection[RunIds]) -> list[Run]:
    return _runs(reading, reading.matching((_run.dag_id, _run.run_id), keys))


def runs_made_since(reading: Reading, since: Mapping[str, datetime]) -> list[Run]:
    """Return the runs that were queued since the time given for their DAG."""
    each = [(_run.dag_id == dag_id) & (_run.queued_at >= at) for dag_id, at in since.items()]
    return _runs(reading, (sa.or_(*some) for some in batches(each, KEYS_PER_QUERY)))


def running_since(reading: Reading) -> dict[str, datetime]:
    """Return when the oldest running run of each DAG started."""
    query = (
        sa.select(_run.dag_id, sa.func.min(_run.start_date))
        .select_from(dag_run.join(dag, dag.c.dag_id == _run.dag_id))
        .where(in_open_state("running"), _run.start_date.is_not(None), reading.schema.dag_is_active)
        .group_by(_run.dag_id)
    )
    return dict(reading.rows(query))


def tasks_in_states(reading: Reading, runs: Mapping[RunIds, Run], states: Collection[str]) -> list[Task]:
    return _tasks(reading, runs, [reading.layout.task_instance.c.state.in_(states)])


def unfinished_tasks(reading: Reading, runs: Mapping[RunIds, Run]) -> list[Task]:
    return _tasks_not_in(reading, runs, FINISHED)


def unsuccessful_tasks(reading: Reading, runs: Mapping[RunIds, Run]) -> list[Task]:
    return _tasks_not_in(reading, runs, ["success"])


def _tasks_not_in(reading: Reading, runs: Mapping[RunIds, Run], states: Collection[str]) -> list[Task]:
    task = reading.layout.task_instance.c
    wanted = sa.or_(task.state.is_(None), task.state.not_in(states))
    return _tasks(reading, runs, (run & wanted for run in reading.matching((task.dag_id, task.run_id), runs)))


def named_tasks(reading: Reading, runs: Mapping[RunIds, Run], keys: Collection[TaskKey]) -> list[Task]:
    task = reading.layout.task_instance.c
    return _tasks(reading, runs, reading.matching((task.dag_id, task.run_id, task.task_id), keys))


def medians(reading: Reading, subjects: Collection[tuple[str, str]]) -> dict[tuple[str, str], timedelta]:
    """Return median durations by DAG and task ("" for its runs), over the latest successful runs."""
    timed = (_run.state == "success", _run.end_date >= _run.start_date)
    successes = latest(reading, {dag_id for dag_id, _ in subjects}, RECENT_RUNS, *timed)
    samples: dict[tuple[str, str], list[timedelta]] = defaultdict(list)
    for dag_id, rows in successes.items():
        samples[dag_id, ""] = [row.end_date - row.start_date for row in rows]

    task = reading.layout.task_instance.c
    key = (task.dag_id, task.run_id, task.task_id)
    keys = [
        (dag_id, run.run_id, task_id)
        for dag_id, task_id in subjects
        if task_id
        for run in successes.get(dag_id, ())
    ]
    query = sa.select(*key, _running_since(reading).label("start_date"), task.end_date)
    query = query.where(reading.layout.is_current, task.state == "success", task.end_date >= task.start_date)
    for row in reading.rows_matching(query, key, keys):
        samples[row.dag_id, row.task_id].append(row.end_date - row.start_date)
    return {
        subject: timedelta(seconds=median(each.total_seconds() for each in samples[subject]))
        for subject in subjects
        if len(samples[subject]) >= FEWEST_RUNS
    }


def _running_since(reading: Reading) -> Any:
    return sa.func.coalesce(reading.layout.first_poked_at, reading.layout.task_instance.c.start_date)


def _runs(reading: Reading, conditions: Iterable[Any]) -> list[Run]:
    is_airflow_3 = reading.schema.is_airflow_3
    query = sa.select(
        *(_run.dag_id, _run.run_id, _run.run_type, _run.state, _run.clear_number),
        *(_run.queued_at, _run.start_date, _run.end_date),
        reading.schema.run_at.label("run_at"),
        (_run.run_after if is_airflow_3 else _run.data_interval_end).label("due_at"),
    )
    return [_as_run(row, is_airflow_3) for each in conditions for row in reading.rows(query.where(each))]


def _as_run(row: Any, is_airflow_3: bool) -> Run:
    due_at = row.due_at or row.run_at
    if row.run_type != "scheduled":  # it may be for a date long past, or still to come
        not_before = due_at if is_airflow_3 else row.run_at
        triggered_at = None if row.clear_number else row.queued_at  # a clear queues it again
        due_at = max(not_before, triggered_at or not_before)
    return Run(
        dag_id=row.dag_id,
        run_id=row.run_id,
        run_at=row.run_at,
        due_at=due_at,
        run_type=RUN_TYPES.get(row.run_type, row.run_type),
        state=row.state,
        cleared_at=row.queued_at if row.clear_number else None,
        started_at=row.start_date,
        ended_at=row.end_date if row.state in FINISHED else None,
    )


def _tasks(reading: Reading, runs: Mapping[RunIds, Run], conditions: Iterable[Any]) -> list[Task]:
    """Return the current task instances that meet a condition and belong to one of `runs`."""
    layout, task = reading.layout, reading.layout.task_instance.c
    scheduled_at = task.scheduled_dttm if reading.schema.is_airflow_3 else task.updated_at
    waits_since = dict(zip(WAITING, (scheduled_at, task.queued_dttm), strict=True))
    waits = (
        (task.state == state, sa.func.coalesce(at, task.updated_at)) for state, at in waits_since.items()
    )
    query = sa.select(
        *(task.dag_id, task.run_id, task.task_id, task.try_number, task.state),
        *(task.pool, task.queue, task.operator, task.end_date, task.updated_at),
        sa.case(*waits, else_=_running_since(reading)).label("since"),
        *(column.label(name) for name, column in layout.place._asdict().items()),
    ).where(layout.is_current)
    return [
        Task(
            run=runs[row.dag_id, row.run_id],
            task_id=row.task_id,
            map_index=row.map_index,
            iteration=iteration_of(row),
            attempt=row.try_number,
            state=row.state,
            since=row.since,
            ended_at=row.end_date if row.state in FINISHED else None,
            updated_at=row.updated_at,
            pool=row.pool,
            queue=row.queue,
            operator=row.operator,
        )
        for condition in conditions
        for row in reading.rows(query.where(condition))
        if (row.dag_id, row.run_id) in runs
    ]
