"""A window: the failures of one rule and group that no alert has taken yet."""

from bisect import bisect_left, bisect_right, insort
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.alerts.mending import Failure
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.events import Event


class Counted(NamedTuple):
    failure: Failure
    event: Event


def _order(counted: Counted) -> tuple[datetime, int]:
    return counted.failure.at, counted.failure.seq


def _time(counted: Counted) -> datetime:
    return counted.failure.at


class Window:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._waiting: list[Counted] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, counted: Counted) -> None:
        insort(self._waiting, counted, key=_order)

    def level(self, at: datetime) -> int:
        """What the rule's threshold is held against at a time."""
        return self._level(self._start(at), bisect_right(self._waiting, at, key=_time))

    def take_if_full(self, counted: Counted) -> tuple[list[Counted], list[Counted]]:
        """Removes the first full window that holds `counted`, and all that is later, and returns both.

        Only a failure that was learned late has anything after it.
        """
        own = bisect_left(self._waiting, _order(counted), key=_order)
        for last in range(own, len(self._waiting)):
            start = self._start(_time(self._waiting[last]))
            if start > own:
                break
            if self._level(start, last + 1) >= self.rule.threshold:
                taken, later = self._waiting[start : last + 1], self._waiting[last + 1 :]
                del self._waiting[start:]
                return taken, later
        return [], []

    def drop_unreachable_from(self, at: datetime) -> list[Counted]:
        """Removes and returns what no window at or after a time can hold."""
        start = self._start(at)
        dropped, self._waiting = self._waiting[:start], self._waiting[start:]
        return dropped

    def _start(self, at: datetime) -> int:
        return bisect_right(self._waiting, at - self.rule.within, key=_time)

    def _level(self, start: int, end: int) -> int:
        label = self.rule.distinct
        if label is None:
            return end - start
        return len({value for _, event in self._waiting[start:end] for value in event.values(label)})
