"""Keeps the time at which each thread and digest buffer may next have a message due."""

import heapq
from datetime import datetime
from itertools import count

from airflow_windsock.alerts.dispatch.digests import DigestBuffer
from airflow_windsock.alerts.dispatch.threads import Thread


def earlier(first: datetime | None, second: datetime | None) -> datetime | None:
    return first if second is None or (first and first < second) else second


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int, Thread | DigestBuffer]] = []
        self._scheduled: dict[Thread | DigestBuffer, datetime] = {}
        self._tie_breaker = count()

    @property
    def first(self) -> datetime | None:
        return self._heap[0][0] if self._heap else None

    def schedule(self, item: Thread | DigestBuffer, at: datetime | None) -> None:
        """Sets an item's timer, unless it has an earlier one. A timer that fires too early is harmless."""
        if at and (item not in self._scheduled or at < self._scheduled[item]):
            self._scheduled[item] = at
            heapq.heappush(self._heap, (at, next(self._tie_breaker), item))

    def pop_due(self, now: datetime) -> list[Thread | DigestBuffer]:
        due = []
        while self._heap and self._heap[0][0] <= now:
            at, _, item = heapq.heappop(self._heap)
            if self._scheduled.get(item) == at:
                del self._scheduled[item]
                due.append(item)
        return due
