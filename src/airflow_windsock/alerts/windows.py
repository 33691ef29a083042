"""Defines the windows in which the failures of one rule and group wait until they reach its threshold."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from airflow_windsock.alerts.recovery import TrackedFailure, recovery_key_of
from airflow_windsock.alerts.rules import Rate, Rule
from airflow_windsock.model.events import Event, Label


class Counted(NamedTuple):
    failure: TrackedFailure
    event: Event


_order: Callable[[Counted], tuple[datetime, int]] = attrgetter("failure.at", "failure.seq")
_time: Callable[[Counted], datetime] = attrgetter("failure.at")


def _between(failures: list[Counted], first: Counted, last: Counted) -> slice:
    return slice(
        bisect_left(failures, _order(first), key=_order), bisect_right(failures, _order(last), key=_order)
    )


class Window:
    """A window is full, and so opens an alert, when `threshold` failures fall within the rule's period."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._waiting: list[Counted] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, counted: Counted) -> None:
        insort(self._waiting, counted, key=_order)

    def remove(self, seq: int, at: datetime) -> list[Counted]:
        """Removes a failure, and returns it if it was waiting."""
        place = bisect_left(self._waiting, (at, seq), key=_order)
        is_there = place < len(self._waiting) and self._waiting[place].failure.seq == seq
        return self._cut(place, place + 1) if is_there else []

    def add_success(self, success: Event) -> list[Counted]:
        """Records a success, and returns the failures that it removes from the window."""
        return []

    def level(self, at: datetime) -> int:
        """Returns the number that is compared with the rule's threshold at a given time."""
        start, end = self._start(at), bisect_right(self._waiting, at, key=_time)
        return self._level(start, end) if start < end else 0

    def take_if_full(self, counted: Counted) -> tuple[list[Counted], list[Counted]]:
        """Removes the first full window that holds `counted`, and all that is later, and returns both.

        Only a failure that arrived late has anything after it.
        """
        own = self._place(counted)
        for last in self._may_fill(own):
            start = self._start(_time(self._waiting[last]))
            if start > own:
                break
            if self._is_full(start, last + 1):
                later = self._cut(last + 1, len(self._waiting))
                return self._cut(start, last + 1), later
        return [], []

    def drop_unreachable_from(self, at: datetime) -> list[Counted]:
        """Removes and returns what no window at or after a time can hold."""
        start = self._start(at)
        return self._cut(0, start) if start else []

    def _place(self, counted: Counted) -> int:
        return bisect_left(self._waiting, _order(counted), key=_order)

    def _start(self, at: datetime) -> int:
        return bisect_right(self._waiting, at - self.rule.within, key=_time)

    def _cut(self, start: int, end: int) -> list[Counted]:
        cut = self._waiting[start:end]
        del self._waiting[start:end]
        return cut

    def _may_fill(self, own: int) -> Iterable[int]:
        """Returns the last index of each window that the failure at index `own` may have filled."""
        return range(own, len(self._waiting))

    def _is_full(self, start: int, end: int) -> bool:
        return self._level(start, end) >= self.rule.threshold

    def _level(self, start: int, end: int) -> int:
        return end - start


class KeyedWindow(Window, ABC):
    """A keyed window also indexes its failures by key, since it can hold any number without being full."""

    def __init__(self, rule: Rule) -> None:
        super().__init__(rule)
        self._by_key: dict[Hashable, list[Counted]] = {}

    def add(self, counted: Counted) -> None:
        super().add(counted)
        for key in self._keys(counted):
            insort(self._by_key.setdefault(key, []), counted, key=_order)

    @abstractmethod
    def _keys(self, counted: Counted) -> set[Hashable]: ...

    def _cut(self, start: int, end: int) -> list[Counted]:
        cut = super()._cut(start, end)
        for key in set().union(*map(self._keys, cut)):
            alike = self._by_key[key]
            del alike[_between(alike, cut[0], cut[-1])]
            if not alike:
                del self._by_key[key]
        return cut


class DistinctWindow(KeyedWindow):
    """This window is full at `threshold` different values of a label."""

    def __init__(self, rule: Rule, label: Label) -> None:
        super().__init__(rule)
        self._label = label

    def _keys(self, counted: Counted) -> set[Hashable]:
        return set(counted.event.values(self._label))

    def _may_fill(self, own: int) -> Iterable[int]:
        yield own
        values = self._keys(self._waiting[own])
        for last in range(own + 1, len(self._waiting)):
            values -= self._keys(self._waiting[last])
            if not values:  # from here on it adds nothing
                return
            yield last

    def _level(self, start: int, end: int) -> int:
        if end - start <= 10 * len(self._by_key):  # looking a value up costs as much as reading ten
            return len({key for _, event in self._waiting[start:end] for key in event.values(self._label)})
        first, last = self._waiting[start], self._waiting[end - 1]
        spans = (_between(alike, first, last) for alike in self._by_key.values())
        return sum(span.start < span.stop for span in spans)


class StreakWindow(KeyedWindow):
    """This window is full when one task, or one DAG's runs, has failed `threshold` times in a row."""

    def add_success(self, success: Event) -> list[Counted]:
        streak = self._by_key.get((success.dag_id, recovery_key_of(success)))
        if streak is None:
            return []
        ended = streak[: bisect_right(streak, success.at, key=_time)]
        for place in map(self._place, ended):
            self._cut(place, place + 1)
        return ended

    def _keys(self, counted: Counted) -> set[Hashable]:
        return {(counted.failure.dag_id, counted.failure.recovery_key)}

    def _may_fill(self, own: int) -> Iterable[int]:
        streak = self._streak(self._waiting[own])
        return map(self._place, streak[_between(streak, self._waiting[own], streak[-1])])

    def _is_full(self, start: int, end: int) -> bool:
        return self._length(self._streak(self._waiting[end - 1]), start, end) >= self.rule.threshold

    def _level(self, start: int, end: int) -> int:
        return max(self._length(streak, start, end) for streak in self._by_key.values())

    def _streak(self, counted: Counted) -> list[Counted]:
        return self._by_key[counted.failure.dag_id, counted.failure.recovery_key]

    def _length(self, streak: list[Counted], start: int, end: int) -> int:
        """Counts a streak's failures in a range, without late arrivals that were resolved before its end."""
        first, last = self._waiting[start], self._waiting[end - 1]
        resolved_ats = (failure.resolved_at for failure, _ in streak[_between(streak, first, last)])
        return sum(at is None or at > _time(last) for at in resolved_ats)


class RateWindow(Window):
    """This window is full when failures are a large enough share of enough outcomes."""

    def __init__(self, rule: Rule, rate: Rate) -> None:
        super().__init__(rule)
        self._rate = rate
        self._successes: list[datetime] = []

    def __bool__(self) -> bool:
        return bool(self._waiting or self._successes)

    def add_success(self, success: Event) -> list[Counted]:
        if self._successes and success.at < self._successes[-1]:
            insort(self._successes, success.at)
        else:
            self._successes.append(success.at)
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
    if rule.consecutive:
        return StreakWindow(rule)
    return DistinctWindow(rule, rule.distinct) if rule.distinct else Window(rule)
