"""Defines weekly and dated hours, as maintenance windows and receivers' active hours use them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo

EVERY_DAY = frozenset(range(7))

Span = tuple[datetime, datetime]  # a start, and an end that is outside it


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

    def current_or_next(self, at: datetime) -> Span:
        """Returns the span that holds a time, or else the next. Whole days in a row are one span."""
        start = self.last_start(at) if self.contains(at) else self.next_start(at)
        end = self.next_change(start)
        for _ in self.days:
            if self.contains(end):
                end = self.next_change(end)
        return start, end

    def span_on(self, day: date) -> Span:
        last_day = day if self.end > self.start else day + timedelta(days=1)
        start = datetime.combine(day, self.start, self.zone)
        end = datetime.combine(last_day, self.end, self.zone)
        return start.astimezone(timezone.utc), end.astimezone(timezone.utc)

    def _spans(self, near: datetime) -> Iterator[Span]:
        today = near.astimezone(self.zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-1, 9)):
            if day.weekday() in self.days:
                yield self.span_on(day)


@dataclass(frozen=True)
class DatedHours:
    """These hours do not recur: they are the spans between given times."""

    spans: tuple[Span, ...]  # in order, with a gap after each
    zone: tzinfo = timezone.utc  # in which they were written

    @classmethod
    def of(cls, spans: Iterable[Span], zone: tzinfo) -> "DatedHours":
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            elif start < end:  # a change of the clocks can leave a span no time
                merged.append((start, end))
        return cls(tuple(merged), zone)

    def contains(self, at: datetime) -> bool:
        span = self.current_or_next(at)
        return span is not None and span[0] <= at

    def next_change(self, after: datetime) -> datetime | None:
        return next((edge for edge in self.current_or_next(after) or () if edge > after), None)

    def current_or_next(self, at: datetime) -> Span | None:
        index = bisect_right(self.spans, at, key=lambda span: span[1])
        return self.spans[index] if index < len(self.spans) else None
