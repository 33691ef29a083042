"""These plain values hold rows of Airflow's tables, in one form for every Airflow version."""

from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from airflow_windsock.model.events import TASK_LABELS, State
from airflow_windsock.model.loops import Iteration

TAKES_EFFECT = timedelta(seconds=30)  # from the logging of a person's request to the change of a row

TaskKey = tuple[str, str, str]  # DAG, run and task; it covers all of the task's map indexes and iterations
Instance = tuple[str, int, Iteration | None]  # a task instance in its run: task, map index and iteration
TryFault = Literal["stuck_in_queued", "heartbeat_lost", "fail_fast", "trigger", "never_started"]


class RunRow(NamedTuple):
    id: int
    key: str  # unlike `id`, never used again for another run
    dag_id: str
    run_id: str
    run_type: str
    state: str | None
    attempt: int
    created_at: datetime | None  # or a time before that, but after an earlier run with its id was deleted
    run_at: datetime
    queued_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    updated_at: datetime | None
    examined_at: datetime | None  # when the scheduler last examined the run's tasks


class TryRow(NamedTuple):
    """One try of a task instance. Its state alone does not say whether it failed: a `TryReport` does."""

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
    current: bool  # no retry or clear has replaced it
    replaced_at: datetime | None = None  # where Airflow records that
    first_poked_at: datetime | None = None  # of a sensor in `reschedule` mode
    map_name: str | None = None  # what a mapped task's `map_index_template` rendered
    # Only in a loop:
    id: str | None = None
    iteration_number: int | None = None
    region_id: str | None = None
    region_index: int | None = None

    @property
    def iteration(self) -> Iteration | None:
        return iteration_of(self)

    @property
    def instance(self) -> Instance:
        return self.task_id, self.map_index, iteration_of(self)

    @property
    def running_since(self) -> datetime | None:
        """When the try began. Each poke of a sensor overwrites `started_at`."""
        return self.first_poked_at or self.started_at

    @property
    def total_duration(self) -> float | None:
        """How long the try took, with all of a sensor's pokes. `duration` has only the last."""
        if self.first_poked_at and self.ended_at:
            return max((self.ended_at - self.first_poked_at).total_seconds(), self.duration or 0)
        return self.duration

    @property
    def has_retries(self) -> bool:
        return 0 < self.number <= (self.max_tries or 0)

    @property
    def never_ran(self) -> bool:
        if self.started_at is None:
            return True
        # A try can inherit the dates of the one before. A deferred task is queued again, but resumes.
        ended_earlier = self.ended_at and self.queued_at and self.ended_at < self.queued_at
        return bool(ended_earlier) and self.resumes_at is None


def iteration_of(row: Any) -> Iteration | None:
    """Return the loop iteration of a row that has the columns of a layout's `Place`."""
    if row.iteration_number is None:
        return None
    return Iteration(row.iteration_number, row.region_id, row.region_index)


# The labels that Airflow's `task_instance` has as columns of the same name.
LABEL_COLUMNS = " ".join(label for label in TASK_LABELS if label in TryRow._fields)


class TryResult(NamedTuple):
    state: State
    at: datetime
    fault: TryFault | None = None  # what Airflow itself saw go wrong
    remark: str = ""  # the executor's, such as why a pod died; not masked


class TimeRange(NamedTuple):
    """A period that includes both of its ends."""

    first: datetime
    last: datetime


class TryReport(NamedTuple):
    """What Airflow's tables say about the end of one try."""

    row: TryRow
    failure: TryResult | None = None  # if it failed, unless a person marked it so
    overwritten: TryResult | None = None  # the end that it had by itself, if a person marked it otherwise
    mark_periods: tuple[TimeRange, ...] = ()  # a request for its state in one of these is what set that state


class Span(NamedTuple):
    """The times of a run's first and last outcome in some period."""

    run: int
    first: datetime
    last: datetime


class LogEntry(NamedTuple):
    """What Airflow wrote in its `log` table about one try."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    number: int
    event: str
    at: datetime
    detailed: bool  # it has an `extra`
    mismatch: str | None = None  # that `extra`, where the executor saw the try's process end
    try_id: str | None = None
