"""Defines weekly recurring hours, as maintenance windows and receivers' active hours use them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone, tzinfo

EVERY_DAY = frozenset(range(7))


@dataclass(frozen=True, kw_only=True)
class Hours:
    """The hours run from `start` up to `end`, local time. An end not after the start is on the next day."""

    start: time = time(0)
    end: time = time(0)
    days: frozenset[int] = EVERY_DAY  # on which they start; Monday is 0
    zone: tzinfo = timezone.utc

    def contains(self, at: datetime) -> bool:
        return any(start <= at < end for start, end in self._spans(at))

    def next_start(self, after: datetime) -> datetime:
        return next(start for start, _ in self._spans(after) if start > after)

    def last_start(self, until: datetime) -> datetime:
        return max(start for start, _ in self._spans(until - timedelta(days=7)) if start <= until)

    def next_change(self, after: datetime) -> datetime:
        return next(edge for span in self._spans(after) for edge in span if edge > after)

    def _spans(self, near: datetime) -> Iterator[tuple[datetime, datetime]]:
        today = near.astimezone(self.zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-1, 9)):
            if day.weekday() in self.days:
                last_day = day if self.end > self.start else day + timedelta(days=1)
                start = datetime.combine(day, self.start, self.zone)
                end = datetime.combine(last_day, self.end, self.zone)
                yield start.astimezone(timezone.utc), end.astimezone(timezone.utc)
