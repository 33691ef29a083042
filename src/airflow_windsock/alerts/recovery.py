"""Which successes mend which failures."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from airflow_windsock.model.events import Event

# A task id, a map index and, in a loop, the number of an iteration.
Slot = tuple[str | None, int, int | None]
RUNS: Slot = (None, -1, None)  # the slot of a DAG's runs
CONDITION = -2  # in place of a map index: each spell of a condition is a slot, which only its own end mends


def slot_of(event: Event) -> Slot:
    if event.kind == "condition":
        return event.run_key, CONDITION, None
    return (event.task_id, event.map_index, event.iteration_number) if event.kind == "task" else RUNS


@dataclass(eq=False, slots=True)
class Failure:
    """As much of a failure as mending needs. An alert can hold thousands for weeks, so it has no text."""

    seq: int  # order of arrival
    at: datetime
    dag_id: str
    slot: Slot
    run: tuple[str, str | None]
    run_at: datetime
    backfill: bool
    mended_at: datetime | None = None

    @classmethod
    def of(cls, seq: int, event: Event, mended_at: datetime | None = None) -> "Failure":
        run = (event.run_id, event.run_key)
        backfill = event.run_type == "backfill"
        return cls(seq, event.at, event.dag_id, slot_of(event), run, event.run_at, backfill, mended_at)


class History(Protocol):
    """The events that have been counted so far."""

    def successes_after(self, failure: Failure) -> Iterable[Event]:
        """Successes of its slot or of its DAG's runs that arrived before it but happened later, by time."""

    def slots_run(self, run: Event) -> set[Slot]:
        """The slots for which a run has had an event."""


class Mending:
    """The unmended failures that some window or alert holds."""

    def __init__(self, history: History) -> None:
        self._history = history
        # DAG, then slot, then how many holders each failure has.
        self._unmended: dict[str, dict[Slot, dict[Failure, int]]] = {}

    def hold(self, failure: Failure) -> None:
        if failure.mended_at is None:
            holders = self._unmended.setdefault(failure.dag_id, {}).setdefault(failure.slot, {})
            holders[failure] = holders.get(failure, 0) + 1

    def release(self, failure: Failure) -> None:
        if failure.mended_at is None:
            holders = self._unmended[failure.dag_id][failure.slot]
            holders[failure] -= 1
            if not holders[failure]:
                self._forget(failure)

    def in_slot_of(self, event: Event) -> list[Failure]:
        return list(self._unmended.get(event.dag_id, {}).get(slot_of(event), ()))

    def mend(self, success: Event) -> list[Failure]:
        """Marks the failures that a success mends, and returns them."""
        slots = self._unmended.get(success.dag_id)
        if not slots:
            return []
        if success.kind == "dag":
            candidates = [holders for (_, index, _), holders in slots.items() if index != CONDITION]
        elif holders := slots.get(slot_of(success)):
            candidates = [holders]
        else:
            return []
        mended = self._mended_by(success, (failure for holders in candidates for failure in holders))
        for failure in mended:
            self._forget(failure)
            failure.mended_at = success.at
        return mended

    def catch_up(self, failure: Failure) -> None:
        """Marks a failure that was mended before it was learned."""
        for success in self._history.successes_after(failure):
            if self._mended_by(success, [failure]):
                failure.mended_at = success.at
                return

    def _mended_by(self, success: Event, failures: Iterable[Failure]) -> list[Failure]:
        own_slot, run = slot_of(success), (success.run_id, success.run_key)
        superseded = [
            failure
            for failure in failures
            if failure.at <= success.at
            and (failure.run == run or (not failure.backfill and failure.run_at <= success.run_at))
        ]
        if all(failure.slot == own_slot for failure in superseded):
            return superseded
        # A whole run mends a task's failure only if the task is gone from it.
        still_there = self._history.slots_run(success) - {own_slot}
        return [failure for failure in superseded if failure.slot not in still_there]

    def _forget(self, failure: Failure) -> None:
        slots = self._unmended[failure.dag_id]
        del slots[failure.slot][failure]
        if not slots[failure.slot]:
            del slots[failure.slot]
        if not slots:
            del self._unmended[failure.dag_id]
