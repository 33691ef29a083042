"""Reads what a running task knows about itself, without a database."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from airflow_windsock.host.urls import Pages
from airflow_windsock.host.version import is_airflow_3
from airflow_windsock.model.loops import Iteration


def current_context() -> Mapping[str, Any]:
    if is_airflow_3():
        from airflow.sdk import get_current_context
    else:
        from airflow.operators.python import get_current_context

    context: Mapping[str, Any] = get_current_context()
    return context


def map_index(task_instance: Any) -> int:
    return -1 if task_instance.map_index is None else int(task_instance.map_index)


def run_at(dag_run: Any) -> datetime:
    """Return the run's logical date, or else when it was due. Only Airflow 3 has runs without one."""
    at: datetime = dag_run.logical_date or dag_run.run_after
    return at


def log_url(ti: Any) -> str:
    # Airflow 3's task instance has no date, and its address needs none.
    date: Any = None if is_airflow_3() else ti.execution_date
    this_try = (ti.task_id, map_index(ti), ti.try_number, _iteration(ti))
    return Pages.current().log(ti.dag_id, ti.run_id, date, *this_try)


def _iteration(ti: Any) -> Iteration | None:
    loop = getattr(ti, "loop", None)  # from Airflow 3.4 on
    return None if loop is None else Iteration(loop.index, str(ti.region_id), ti.region_index)
