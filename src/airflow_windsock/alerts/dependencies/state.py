"""How the runs of a DAG stand at one moment."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_windsock.alerts.dependencies.graph import AssetRef


class TaskState(NamedTuple):
    state: str | None = None  # Airflow's
    since: datetime | None = None  # when it began to wait, started or ended
    full_pool: str | None = None  # the pool in which it waits for a slot
    took: timedelta | None = None  # once it has succeeded


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class RunState:
    dag_id: str
    run_id: str = ""  # empty for the DAG's next run, which Airflow has not made yet
    state: str | None = None
    run_at: datetime | None = None  # its logical date
    due_at: datetime | None = None
    ended_at: datetime | None = None
    tasks: Mapping[str, TaskState] = field(default_factory=dict)  # one that is missing counts as succeeded

    def task(self, task_id: str) -> TaskState:
        return self.tasks.get(task_id, _SUCCEEDED) if self.run_id else _NOT_STARTED


@dataclass(frozen=True, slots=True, kw_only=True)
class DagState:
    runs: Sequence[RunState] = ()  # the open ones and the latest, in the order in which they were due
    next_due_at: datetime | None = None  # of the first run by its timetable that is not among those
    max_active_runs: int | None = None
    paused: bool = False
    broken: bool = False  # its file does not import
    updated_assets: Collection[AssetRef] = ()  # since its last run
    usual: Mapping[str, timedelta] = field(default_factory=dict)  # median durations by task, "" for its runs


_SUCCEEDED, _NOT_STARTED = TaskState("success"), TaskState()
