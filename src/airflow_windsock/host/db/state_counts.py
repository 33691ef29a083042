"""These queries count Airflow's runs and tasks by state. Each names a DAG or some runs, and uses an index."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import dag, dag_run, in_each_run, log

# Matches, in every version, the logged name of a request that may change or delete runs or tasks.
_CHANGING = re.compile("clear|delete|patch|bulk|state|failed|success|queued|skipped|backfill")
_CLEANING = "cli_cleanup_tables"  # `airflow db clean`
_ANY_DAG = "~"  # in the path of a request whose body names the DAGs

_run = dag_run.c
_RUNS = sa.select(_run.state, sa.func.count(), sa.func.max(_run.updated_at)).group_by(_run.state)

Tasks = Counter[tuple[str, str]]  # by task and state


class RunName(NamedTuple):
    id: int
    dag_id: str
    run_id: str


class RunCount(NamedTuple):
    state: str
    updated_at: datetime | None
    tasks: Tasks


class DagInfo(NamedTuple):
    owner: str
    paused: bool


class Mentions(NamedTuple):
    """What Airflow's log says may have changed."""

    runs: set[tuple[str, str]]
    dag_ids: set[str]
    everything: bool


def dag_infos(reading: Reading) -> dict[str, DagInfo]:
    """Return the owner and pause state of each active DAG."""
    query = sa.select(dag.c.dag_id, dag.c.owners, dag.c.is_paused).where(reading.schema.dag_is_active)
    return {dag_id: DagInfo(owners or "", bool(paused)) for dag_id, owners, paused in reading.rows(query)}


def newest_id(reading: Reading) -> int:
    return reading.values(sa.select(sa.func.max(_run.id)))[0] or 0


def ids_above(reading: Reading, id_: int) -> set[int]:
    return set(reading.values(sa.select(_run.id).where(_run.id > id_)))


def count_runs(reading: Reading, ids: Collection[int]) -> dict[RunName, RunCount]:
    runs = sa.select(_run.id, _run.dag_id, _run.run_id, _run.state, _run.updated_at)
    tasks: dict[int, Tasks] = defaultdict(Counter)
    for id_, task_id, state, number in reading.rows_among(_tasks_by_run(reading), _run.id, ids):
        tasks[id_][task_id, state] = number
    return {
        RunName(id_, dag_id, run_id): RunCount(state or "none", updated_at, tasks[id_])
        for id_, dag_id, run_id, state, updated_at in reading.rows_among(runs, _run.id, ids)
    }


def _task_counts(reading: Reading) -> Any:
    task = reading.layout.task_instance.c
    state = sa.func.coalesce(task.state, sa.literal_column("'none'"))
    counts = sa.select(task.task_id, state, sa.func.count()).group_by(task.task_id, task.state)
    return counts.where(reading.layout.is_current)


def _tasks_by_run(reading: Reading) -> Any:
    own = _task_counts(reading).where(in_each_run(reading.layout.task_instance.c))
    if reading.dialect != "postgresql":
        return own.with_only_columns(_run.id, *own.selected_columns).group_by(_run.id)
    lateral = own.correlate(dag_run).lateral()  # given many runs, PostgreSQL would scan the table for a join
    return sa.select(_run.id, *lateral.c).select_from(dag_run.join(lateral, sa.true()))


def runs_of_dag(
    reading: Reading, dag_id: str, apart_from: Sequence[int]
) -> list[tuple[str, int, datetime | None]]:
    """Return each state, how many runs are in it, and when one of those last changed."""
    # Written into the statement, since a backfill can have more runs open than a query may have parameters.
    ids = sa.bindparam("ids", apart_from, sa.Integer, expanding=True, literal_execute=True)
    rows = reading.rows(_RUNS.where(_run.dag_id == dag_id, _run.id.not_in(ids)))
    return [(state or "none", number, at) for state, number, at in rows]


def tasks_of_dag(reading: Reading, dag_id: str) -> Tasks:
    rows = reading.rows(_task_counts(reading).where(reading.layout.task_instance.c.dag_id == dag_id))
    return Counter({(task_id, state): number for task_id, state, number in rows})


def mentions(reading: Reading, since: datetime) -> Mentions:
    entries = sa.select(log.c.dag_id, log.c.run_id, log.c.event, log.c.try_number).distinct()
    rows = reading.rows(entries.where(log.c.dttm > since))
    # A task's own entries have a try number. A request may reach past and future runs from the one it names.
    requested = {row.dag_id for row in rows if row.try_number is None and _CHANGING.search(row.event or "")}
    return Mentions(
        runs={(row.dag_id, row.run_id) for row in rows if row.dag_id and row.run_id},
        dag_ids=requested,
        everything=_ANY_DAG in requested or any(row.event == _CLEANING for row in rows),
    )
