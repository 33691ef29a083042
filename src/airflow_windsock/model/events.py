"""The event: one outcome that Airflow recorded, or the start or end of a condition, and its identity."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

from airflow_windsock.model.loops import Iteration

Kind = Literal["task", "dag"]
# A condition begins as "failed", and is "updated" when its sentence changes. It ends as "success", or as
# "skipped" where it no longer applies.
EventKind = Literal["task", "dag", "condition"]
State = Literal["success", "failed", "retry", "skipped", "upstream_failed", "updated"]
Cause = Literal[
    "exception", "timeout", "killed", "lost_worker", "never_started", "trigger", "manual", "unknown"
]
Label = Literal[
    "dag_id",
    "task_id",
    "run_id",
    "run_type",
    "owner",
    "tag",
    "pool",
    "queue",
    "operator",
    "error",
    "error_type",
    "cause",
    "fingerprint",
    "marked_by",
    "file",
    "asset",
    "component",
    "check",
]
# What a label describes, and so which events have it.
Scope = Literal[
    "dag",  # all events of a DAG
    "run",  # those of a run and of its tasks
    "task",  # those of a task
    "failure",  # no success
    "mark",  # those whose state a person set
    "condition",  # some conditions, and no outcome of a task or a run
]
SCOPES: Mapping[Label, Scope] = {
    "dag_id": "dag",
    "task_id": "task",
    "run_id": "run",
    "run_type": "run",
    "owner": "dag",
    "tag": "dag",
    "pool": "task",
    "queue": "task",
    "operator": "task",
    "error": "failure",
    "error_type": "failure",
    "cause": "failure",
    "fingerprint": "failure",
    "marked_by": "mark",
    "file": "condition",
    "asset": "condition",
    "component": "condition",
    "check": "condition",
}


def labels_of(*scopes: Scope) -> tuple[Label, ...]:
    """The labels of these scopes, one scope after another."""
    return tuple(label for scope in scopes for label in SCOPES if SCOPES[label] == scope)


def field_of(label: str) -> str:
    """The name of the field of `Event` that holds a label."""
    return {"owner": "owners", "tag": "tags"}.get(label, label)


LABELS: tuple[Label, ...] = tuple(SCOPES)
DAG_LABELS = labels_of("dag")
TASK_LABELS = labels_of("task")
FAILURE_LABELS = frozenset(labels_of("failure"))


def task_labels(task: object) -> dict[str, Any]:
    """A task's labels as arguments for `Event`, from anything with attributes of their names."""
    return {label: getattr(task, label, None) for label in TASK_LABELS}


class Identity(NamedTuple):
    """Two reports with the same identity are one event."""

    kind: EventKind
    dag_id: str
    run_id: str
    run_key: str | None
    task_id: str | None
    map_index: int
    attempt: int
    state: State


@dataclass(frozen=True, slots=True)
class Context:
    """What a message says about a failure beyond its labels. No rule reads it."""

    url: str | None = None  # the try's log, or the run's page
    max_attempts: int | None = None
    last_success_at: datetime | None = None
    blocked: tuple[str, ...] = ()  # downstream tasks that cannot run now
    failed_tasks: tuple[str, ...] = ()  # of a failed run
    cut_off: tuple[str, ...] = ()  # tasks that a run's timeout stopped
    emails: tuple[str, ...] = ()  # the task's own, where its `email_on_failure` or `email_on_retry` asks
    runbook: str | None = None  # the DAG's own
    new_error: bool | None = None  # no stored failure of the task, or DAG, has this fingerprint
    recent: tuple[str, ...] = ()  # the task's or DAG's states in the runs before this one, oldest first
    version_changed: bool | None = None  # the DAG's, since the last success
    next_run_at: datetime | None = None
    waiting_dags: tuple[str, ...] = ()  # those scheduled on assets that will not be updated now
    failed_at: datetime | None = None  # of the run or task, where a failure is why it missed its deadline


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    kind: EventKind
    state: State
    dag_id: str
    run_id: str
    at: datetime
    run_at: datetime  # the run's logical date, else when it was due
    task_id: str | None = None
    map_index: int = -1
    attempt: int = 1  # a task's try number; a run's clear number plus one
    run_key: str | None = None  # tells a run from a deleted one with the same id
    run_type: str | None = None
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    pool: str | None = None
    queue: str | None = None
    operator: str | None = None
    error: str | None = None  # masked and cut to size, such as "KeyError: 'id'"
    error_type: str | None = None
    cause: Cause | None = None
    fingerprint: str | None = None
    marked_by: str | None = None  # the person who set this state by hand
    duration: float | None = None  # seconds
    notify: tuple[str, ...] = ()  # receivers that the task's or DAG's own callback named
    file: str | None = None
    asset: str | None = None
    component: str | None = None
    check: str | None = None  # the name under which a DAG's own code raises and clears an alert
    rule: str | None = None  # the one rule that a condition was found for
    context: Context = Context()
    iteration: Iteration | None = None  # of a task in a loop

    @property
    def identity(self) -> Identity:
        # A check or a condition's update may come many times, and only a resend repeats the time.
        repeats = self.check is not None or self.state == "updated"
        key = f"{self.run_key}@{self.at.timestamp():.6f}" if repeats else self.run_key
        if self.iteration:  # each of which has the same map index, and starts again at try 1
            key = f"{key}/{self.iteration.region_id}/{self.iteration.region_index}"
        return Identity(
            self.kind,
            self.dag_id,
            self.run_id,
            key,
            self.task_id,
            self.map_index,
            self.attempt,
            self.state,
        )

    @property
    def iteration_number(self) -> int | None:
        return self.iteration.number if self.iteration else None

    @property
    def is_failure(self) -> bool:
        return self.state in ("failed", "retry")

    def values(self, label: Label) -> tuple[str, ...]:
        """A label's values: none where it is missing, and perhaps several owners or tags."""
        if label == "owner":
            return self.owners
        if label == "tag":
            return self.tags
        value: str | None = getattr(self, label)
        return (value,) if value else ()

    def as_run(self) -> "Event":
        """The event as it would be for the task's whole run, without the task's labels."""
        blank: dict[str, Any] = dict.fromkeys(TASK_LABELS)
        return replace(self, kind="dag", map_index=-1, iteration=None, **blank)
