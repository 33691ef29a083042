"""Divides the runs that one scan has found among the periods in which they are then read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime

from airflow_windsock.host.db.records import Span


def runs_by_period(spans: Iterable[Span], bounds: Sequence[datetime]) -> list[set[int]]:
    """Return the runs that touch each period. What precedes the first bound belongs to the first."""
    cuts = bounds[1:-1]
    found: list[set[int]] = [set() for _ in bounds[1:]]
    for run, first, last in spans:
        for period in found[bisect_left(cuts, first) : bisect_right(cuts, last) + 1]:
            period.add(run)
    return found
