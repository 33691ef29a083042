"""A window: the failures of one rule and group that no alert has taken yet."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.alerts.mending import Failure, slot_of
from airflow_windsock.alerts.rules import Rate, Rule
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

    def add_success(self, success: Event) -> list[Counted]:
        """Returns the failures that it takes out."""
        return []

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
            if self._is_full(start, last + 1):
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

    def _is_full(self, start: int, end: int) -> bool:
        return self._level(start, end) >= self.rule.threshold

    def _level(self, start: int, end: int) -> int:
        label = self.rule.distinct
        if label is None:
            return end - start
        return len({value for _, event in self._waiting[start:end] for value in event.values(label)})


class StreakWindow(Window):
    """Full when one task, or one DAG's runs, has failed `threshold` times with no success in between."""

    def add_success(self, success: Event) -> list[Counted]:
        source, kept, ended = (success.dag_id, slot_of(success)), [], []
        for counted in self._waiting:
            failure = counted.failure
            is_over = (failure.dag_id, failure.slot) == source and failure.at <= success.at
            (ended if is_over else kept).append(counted)
        self._waiting = kept
        return ended

    def _level(self, start: int, end: int) -> int:
        streaks = Counter((failure.dag_id, failure.slot) for failure, _ in self._waiting[start:end])
        return max(streaks.values(), default=0)


class RateWindow(Window):
    """Full when failures are a large enough share of enough outcomes."""

    def __init__(self, rule: Rule, rate: Rate) -> None:
        super().__init__(rule)
        self._rate = rate
        self._successes: list[datetime] = []

    def __bool__(self) -> bool:
        return bool(self._waiting or self._successes)

    def add_success(self, success: Event) -> list[Counted]:
        insort(self._successes, success.at)
        return []

    def drop_unreachable_from(self, at: datetime) -> list[Counted]:
        del self._successes[: bisect_right(self._successes, at - self.rule.within)]
        return super().drop_unreachable_from(at)

    def _is_full(self, start: int, end: int) -> bool:
        at = _time(self._waiting[end - 1])
        successes = bisect_right(self._successes, at) - bisect_right(self._successes, at - self.rule.within)
        failures = end - start
        outcomes = failures + successes
        enough = outcomes >= self._rate.min_outcomes and failures / outcomes >= self._rate.share
        return enough and super()._is_full(start, end)


def window_for(rule: Rule) -> Window:
    if rule.rate:
        return RateWindow(rule, rule.rate)
    return StreakWindow(rule) if rule.consecutive else Window(rule)
