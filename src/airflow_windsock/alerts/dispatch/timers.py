"""When each thread and desk next needs a look."""

import heapq
from datetime import datetime
from itertools import count

from airflow_windsock.alerts.dispatch.digests import Desk
from airflow_windsock.alerts.dispatch.threads import Thread


def earlier(first: datetime | None, second: datetime | None) -> datetime | None:
    return first if second is None or (first and first < second) else second


class Agenda:
    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int, Thread | Desk]] = []
        self._booked: dict[Thread | Desk, datetime] = {}
        self._tickets = count()

    @property
    def first(self) -> datetime | None:
        return self._heap[0][0] if self._heap else None

    def book(self, item: Thread | Desk, at: datetime | None) -> None:
        """An earlier booking stands, as a look that finds nothing due is harmless."""
        if at and (item not in self._booked or at < self._booked[item]):
            self._booked[item] = at
            heapq.heappush(self._heap, (at, next(self._tickets), item))

    def pop_due(self, now: datetime) -> list[Thread | Desk]:
        due = []
        while self._heap and self._heap[0][0] <= now:
            at, _, item = heapq.heappop(self._heap)
            if self._booked.get(item) == at:
                del self._booked[item]
                due.append(item)
        return due
