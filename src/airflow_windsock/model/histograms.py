"""Counts durations and times of day in buckets, and estimates percentiles from the counts.

The buckets are stored, so their sizes never change.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime, time
from itertools import accumulate

from pydantic_core import from_json, to_json

EMPTY = "{}"
_GROWTH = 1.04  # from one duration bucket to the next, so a duration is within 2% of its bucket's
_MINUTES = 5  # in a bucket of times
_PER_DAY = 24 * 60 // _MINUTES
_WIDEST_USUAL = 6 * 60 // _MINUTES

Histogram = dict[int, int]  # counts by bucket, none of them zero


def duration_bucket(seconds: float) -> int:
    return round(math.log(max(seconds, 1), _GROWTH))


def time_bucket(at: datetime) -> int:
    return round(at.timestamp() / 60 / _MINUTES) % _PER_DAY


def adding(encoded: str, buckets: Iterable[int]) -> str:
    """Returns an encoded histogram with one more in each of these buckets."""
    counts = from_json(encoded)
    for bucket in map(str, buckets):
        counts[bucket] = counts.get(bucket, 0) + 1
    return to_json(counts).decode()


def between(earlier: str, later: str) -> Histogram:
    """Returns what was added to an encoded histogram."""
    before = from_json(earlier)
    return {
        int(bucket): added
        for bucket, count in from_json(later).items()
        if (added := count - before.get(bucket, 0))
    }


def duration_at(histogram: Histogram, percent: int) -> float | None:
    """Returns a percentile in seconds, by the nearest-rank method."""
    return round(_GROWTH ** _at(histogram, sorted(histogram), percent), 2) if histogram else None


def usual_time(histogram: Histogram) -> time | None:
    """Returns the median time of day in UTC, or None if the middle half spans more than six hours."""
    if not histogram:
        return None
    # The day is cut at its longest gap, so 23:55 and 00:05 are neighbours.
    buckets = sorted(histogram)
    cut = max(range(len(buckets)), key=lambda index: (buckets[index] - buckets[index - 1]) % _PER_DAY)
    low, median, high = (_at(histogram, buckets[cut:] + buckets[:cut], percent) for percent in (25, 50, 75))
    return time(*divmod(median * _MINUTES, 60)) if (high - low) % _PER_DAY <= _WIDEST_USUAL else None


def _at(histogram: Histogram, in_order: list[int], percent: int) -> int:
    ranks = list(accumulate(map(histogram.__getitem__, in_order)))
    return in_order[bisect_left(ranks, ranks[-1] * percent / 100)]
