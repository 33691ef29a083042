"""Decides which successes resolve which failures."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Protocol

from airflow_windsock.model.events import Event

# What a success must share with a failure to resolve it: task id, map index and, in a loop, iteration number.
RecoveryKey = tuple[str | None, int, int | None]
RUNS: RecoveryKey = (None, -1, None)  # the key of a DAG's runs
CONDITION = -2  # in place of a map index: an occurrence of a condition is resolved only by its own end

_Run = tuple[str, tuple[str, str | None], datetime]  # its DAG, its id and key, and its time


def recovery_key_of(event: Event) -> RecoveryKey:
    if event.kind == "condition":
        return event.run_key, CONDITION, None
    return (event.task_id, event.map_index, event.iteration_number) if event.kind == "task" else RUNS


@lru_cache(maxsize=1024)
def _shared(run: _Run) -> _Run:
    """Returns an equal value that is in use already, since thousands of items may fail in one run."""
    return run


@dataclass(eq=False, slots=True)
class TrackedFailure:
    """This is the part of a failure that resolving needs. It has no text, as an alert can hold thousands."""

    seq: int  # order of arrival
    at: datetime
    dag_id: str
    recovery_key: RecoveryKey
    run: tuple[str, str | None]
    run_at: datetime
    backfill: bool
    resolved_at: datetime | None = None

    @classmethod
    def of(cls, seq: int, event: Event, resolved_at: datetime | None = None) -> "TrackedFailure":
        dag_id, run, run_at = _shared((event.dag_id, (event.run_id, event.run_key), event.run_at))
        backfill = event.run_type == "backfill"
        return cls(seq, event.at, dag_id, recovery_key_of(event), run, run_at, backfill, resolved_at)

    def is_superseded_by(self, success: Event) -> bool:
        """Returns whether a success is later, and of the same run or of one that takes its place."""
        is_same_run = self.run == (success.run_id, success.run_key)
        return self.at <= success.at and (
            is_same_run or (not self.backfill and self.run_at <= success.run_at)
        )


class EventHistory(Protocol):
    """A history answers questions about the events that have been counted so far."""

    def successes_after(self, failure: TrackedFailure) -> Iterable[Event]:
        """Returns, by time, the successes of its key or its DAG's runs that arrived first but are later."""

    def keys_in_run(self, run: Event) -> set[RecoveryKey]:
        """Returns the recovery keys for which a run has had an event."""


class UnresolvedFailures:
    """This index finds the unresolved failures, held by a window or an alert, that a success resolves."""

    def __init__(self, history: EventHistory) -> None:
        self._history = history
        # By DAG and recovery key: how many windows and alerts hold each failure.
        self._unresolved: dict[str, dict[RecoveryKey, dict[TrackedFailure, int]]] = {}

    def hold(self, failure: TrackedFailure) -> None:
        if failure.resolved_at is None:
            holders = self._unresolved.setdefault(failure.dag_id, {}).setdefault(failure.recovery_key, {})
            holders[failure] = holders.get(failure, 0) + 1

    def release(self, failure: TrackedFailure) -> None:
        if failure.resolved_at is None:
            holders = self._unresolved[failure.dag_id][failure.recovery_key]
            holders[failure] -= 1
            if not holders[failure]:
                self._forget(failure)

    def with_key_of(self, event: Event) -> list[TrackedFailure]:
        return list(self._unresolved.get(event.dag_id, {}).get(recovery_key_of(event), ()))

    def resolve(self, success: Event) -> list[TrackedFailure]:
        """Marks the failures that a success resolves, and returns them."""
        recovery_keys = self._unresolved.get(success.dag_id)
        if not recovery_keys:
            return []
        if success.kind == "dag":
            candidates = [holders for (_, index, _), holders in recovery_keys.items() if index != CONDITION]
        elif holders := recovery_keys.get(recovery_key_of(success)):
            candidates = [holders]
        else:
            return []
        resolved = self._resolved_by(success, (failure for holders in candidates for failure in holders))
        for failure in resolved:
            self._forget(failure)
            failure.resolved_at = success.at
        return resolved

    def catch_up(self, failure: TrackedFailure) -> None:
        """Marks a failure as resolved if it arrived after the success that resolves it."""
        for success in self._history.successes_after(failure):
            if self._resolved_by(success, [failure]):
                failure.resolved_at = success.at
                return

    def _resolved_by(self, success: Event, failures: Iterable[TrackedFailure]) -> list[TrackedFailure]:
        own_key = recovery_key_of(success)
        superseded = [failure for failure in failures if failure.is_superseded_by(success)]
        if all(failure.recovery_key == own_key for failure in superseded):
            return superseded
        # A successful run resolves a task's failure only if the run does not have that task.
        still_there = self._history.keys_in_run(success) - {own_key}
        return [failure for failure in superseded if failure.recovery_key not in still_there]

    def _forget(self, failure: TrackedFailure) -> None:
        recovery_keys = self._unresolved[failure.dag_id]
        del recovery_keys[failure.recovery_key][failure]
        if not recovery_keys[failure.recovery_key]:
            del recovery_keys[failure.recovery_key]
        if not recovery_keys:
            del self._unresolved[failure.dag_id]
