"""Finds when a sensor in `reschedule` mode began its try. Each poke overwrites `start_date` and `duration`.

Each function gives an expression for a row of the table, which is NULL for a try that was never rescheduled.
"""

from typing import Any

import sqlalchemy as sa

from airflow_windsock.host.db.tables import dag_run, log, task_reschedule

_TRY = ("dag_id", "run_id", "task_id", "map_index", "try_number")
_poke = task_reschedule.c


def by_id(table: Any) -> Any:
    """Select the first poke on Airflow 3, which records pokes under the id of their try."""
    return _earliest(_poke.start_date, table, _poke.ti_id == table.c.id)


def by_name(table: Any) -> Any:
    """Select the first poke on Airflow 2, which records pokes under DAG, run, task, index and try."""
    return _earliest(_poke.start_date, table, *(_poke[name] == table.c[name] for name in _TRY))


def from_log(table: Any) -> Any:
    """Select the first logged poke. Airflow 3.0 to 3.3 delete pokes on a retry or clear; 3.1 on log them."""
    # The log outlives a deleted run, whose entries look like those of a new run with the same id.
    run = dag_run.alias("poked_run").c
    same_run = (run.dag_id == log.c.dag_id, run.run_id == log.c.run_id)
    run_started_at = sa.select(run.start_date).where(*same_run).correlate(log).scalar_subquery()
    same_try = (log.c[name] == table.c[name] for name in _TRY)
    is_poke = log.c.event == sa.literal_column("'up_for_reschedule'")
    return _earliest(log.c.dttm, table, *same_try, is_poke, log.c.dttm >= run_started_at)


def _earliest(column: Any, table: Any, *conditions: Any) -> Any:
    return sa.select(sa.func.min(column)).where(*conditions).correlate(table).scalar_subquery()
