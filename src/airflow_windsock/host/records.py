"""What Airflow's tables hold, as plain values that are the same for every version."""

from datetime import datetime
from typing import NamedTuple

TaskKey = tuple[str, str, str]  # DAG, run and task; it covers all of the task's map indexes


class Run(NamedTuple):
    id: int
    key: str  # unlike `id`, never used again for another run
    dag_id: str
    run_id: str
    run_type: str
    state: str | None
    attempt: int
    created_at: datetime | None  # or a time before that, but after a namesake was deleted
    run_at: datetime
    queued_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    updated_at: datetime | None
    examined_at: datetime | None  # when the scheduler last weighed the run's tasks


class Try(NamedTuple):
    """A row of `task_instance`, or an archived one of `task_instance_history`."""

    run: int
    task_id: str
    map_index: int
    number: int
    state: str | None
    max_tries: int | None  # the last try that is followed by a retry
    queued_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    updated_at: datetime | None
    duration: float | None
    pool: str | None
    queue: str | None
    operator: str | None
    resumes_at: str | None  # the method that a deferred task is to continue with
    archived: bool


class Span(NamedTuple):
    """When the first and the last of some of a run's outcomes were."""

    run: int
    first: datetime
    last: datetime


class Entry(NamedTuple):
    """What Airflow wrote in its `log` table about one try."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    number: int
    event: str
    at: datetime
    detailed: bool  # it has an `extra`
