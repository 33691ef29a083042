"""These classes track runs with a failure, which can still miss a deadline after they have ended.

Airflow has no index that finds such runs, so they are recorded as their failures arrive.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from airflow_windsock.alerts.conditions.facts import FINISHED, Run, Task
from airflow_windsock.model.events import Event

MAX_ERROR = 300  # characters
FAILED = ("failed", "upstream_failed")

# By DAG, then run, then task ("" for the run itself). An error that is not known is empty.
Errors = dict[str, dict[str, dict[str, str]]]


@dataclass(frozen=True)
class FailureLog:
    """The failures that deadline rules still need."""

    since: datetime  # earlier failures are left out
    seq: int  # of the last event that was read
    errors: Errors = field(default_factory=dict)

    def adding(self, failures: Iterable[Event], seq: int) -> "FailureLog":
        errors = {
            dag_id: {run_id: dict(tasks) for run_id, tasks in runs.items()}
            for dag_id, runs in self.errors.items()
        }
        for event in failures:
            if event.at >= self.since:
                of_run = errors.setdefault(event.dag_id, {}).setdefault(event.run_id, {})
                of_run[event.task_id or ""] = short_error(event)
        return replace(self, seq=seq, errors=errors)

    def keeping(self, runs: Iterable[Run], unread: Iterable[tuple[str, str]] = ()) -> "FailureLog":
        """Returns the log with only these runs, and the dormant ones whose ids are in `unread`."""
        errors: Errors = {}
        for dag_id, run_id in (*((run.dag_id, run.run_id) for run in runs), *unread):
            if run_id in self.errors.get(dag_id, ()):
                errors.setdefault(dag_id, {})[run_id] = self.errors[dag_id][run_id]
        return replace(self, errors=errors)


def short_error(failure: Event) -> str:
    """Returns the first line of a failure's reason or error, or who marked it failed."""
    if failure.marked_by:
        return f"marked by {failure.marked_by}"
    error = (failure.reason or failure.error or failure.error_type or "").strip().partition("\n")[0]
    return error if len(error) <= MAX_ERROR else f"{error[:MAX_ERROR]}…"


class FailedRuns:
    """The current state of the runs in the `FailureLog`, and what has succeeded since."""

    def __init__(
        self,
        errors: Errors,
        runs: Collection[Run],
        read_unsuccessful_tasks: Callable[[Collection[Run]], Sequence[Task]],
    ) -> None:
        """Takes the logged runs and all later runs of their DAGs."""
        self.runs = [run for run in runs if run.run_id in errors.get(run.dag_id, ())]
        self._errors = errors
        self._all = runs
        self._read_unsuccessful_tasks = read_unsuccessful_tasks
        self._successes: dict[tuple[str, str], list[Run]] = {}

    def error(self, run: Run, task_id: str | None = None) -> str:
        """Returns the error of the task, or of the run if no task is given."""
        return self._errors.get(run.dag_id, {}).get(run.run_id, {}).get(task_id or "", "")

    def failed_tasks(self, run: Run) -> list[Task]:
        """Returns the run's failed tasks, with one entry for all the map indexes of a task."""
        return [task for task in self._tasks.get((run.dag_id, run.run_id), {}).values() if has_failed(task)]

    def later_success(self, run: Run, task_id: str | None = None) -> Run | None:
        """Returns the first later run that succeeded, or in which the task succeeded or was skipped."""
        subject = (run.dag_id, task_id or "")
        if subject not in self._successes:
            of_dag = self._by_dag.get(run.dag_id, ())
            self._successes[subject] = [each for each in of_dag if self._has_succeeded(each, task_id)]
        return next((each for each in self._successes[subject] if is_later(each, run)), None)

    def unsuccessful_task(self, run: Run, task_id: str) -> Task | None:
        return self._tasks.get((run.dag_id, run.run_id), {}).get(task_id)

    def _has_succeeded(self, run: Run, task_id: str | None) -> bool:
        if task_id is None:
            return run.state == "success"
        task = self.unsuccessful_task(run, task_id)
        return task is None or (task.state in ("skipped", "removed") and not has_failed(task))

    @cached_property
    def _by_dag(self) -> Mapping[str, list[Run]]:
        by_dag = defaultdict(list)
        for run in sorted(self._all, key=lambda run: run.due_at):
            if run.run_type != "backfill":
                by_dag[run.dag_id].append(run)
        return by_dag

    @cached_property
    def _tasks(self) -> Mapping[tuple[str, str], dict[str, Task]]:
        """The map index that represents each task, by run and task id."""
        by_run: dict[tuple[str, str], dict[str, Task]] = defaultdict(dict)
        for task in sorted(self._read_unsuccessful_tasks(self._all), key=precedence):
            by_run[task.run.dag_id, task.run.run_id].setdefault(task.task_id, task)
        return by_run


def has_failed(task: Task) -> bool:
    """Returns whether the task needs a rerun to succeed. A task that was skipped on purpose does not."""
    run = task.run
    if task.state in FAILED:
        return True
    if run.state != "failed":
        return False
    # When a run times out or is marked failed, Airflow sets the tasks that were still to come to skipped.
    is_cut_off = bool(task.updated_at and run.ended_at and task.updated_at >= run.ended_at)
    return task.state not in FINISHED or (task.state == "skipped" and is_cut_off)


def precedence(task: Task) -> tuple[object, ...]:
    """Returns a sort key that puts first the map index that represents the whole task."""
    ended_at = task.ended_at.timestamp() if task.ended_at else 0
    if has_failed(task):
        return (0, task.state != "failed", ended_at)
    if task.state not in FINISHED:
        return (1, task.state != "running", task.map_index)
    return (2, task.state != "success", -ended_at)


def is_later(run: Run, than: Run) -> bool:
    """Returns whether `run` follows `than`. A manual run for an earlier logical date does not."""
    return run.due_at > than.due_at and (run.run_type != "manual" or run.run_at >= than.run_at)
