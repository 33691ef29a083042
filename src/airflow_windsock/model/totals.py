"""Adds up a DAG's runs and deadlines by day.

Each day's totals include all earlier days, so those of any period are the difference of two days'.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from typing import NamedTuple

from airflow_windsock.model import histograms

KEPT = timedelta(days=397)  # the longest that 13 months can be


class RunEnd(NamedTuple):
    """One success or failure of a run. A run that is cleared or marked ends again."""

    at: datetime
    succeeded: bool
    duration: float | None  # seconds; None if a person set the state
    backfill: bool
    replaced: bool  # by a later end of the same run


class Totals(NamedTuple):
    """A DAG's totals up to the end of a day."""

    succeeded: int = 0
    failed: int = 0
    deadlines_met: int = 0
    deadlines_missed: int = 0
    recoveries: int = 0
    recovery_seconds: int = 0
    # Both histograms stay encoded, as a page needs only those of the DAGs that it shows.
    durations: str = histograms.EMPTY
    finishes: str = histograms.EMPTY
    failing_since: datetime | None = None  # the first failure that no success has followed


def day_of(at: datetime) -> date:
    return at.astimezone(timezone.utc).date()


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.utc)


def first_kept_day(now: datetime) -> date:
    return day_of(now) - KEPT + timedelta(days=1)


def add_days(
    totals: Totals, ends: Iterable[RunEnd], deadlines: Iterable[tuple[datetime, bool]]
) -> Iterator[tuple[date, Totals]]:
    """Continues the totals through each day that has an end or a deadline. `ends` are in order of time."""
    ends_by_day: dict[date, list[RunEnd]] = defaultdict(list)
    for end in ends:
        ends_by_day[day_of(end.at)].append(end)
    results = Counter((day_of(at), met) for at, met in deadlines)
    for day in sorted({*ends_by_day, *(day for day, _ in results)}):
        totals = _with_recoveries(_with_runs(totals, ends_by_day[day]), ends_by_day[day])._replace(
            deadlines_met=totals.deadlines_met + results[day, True],
            deadlines_missed=totals.deadlines_missed + results[day, False],
        )
        yield day, totals


def _with_runs(totals: Totals, ends: list[RunEnd]) -> Totals:
    last = [end for end in ends if not end.replaced]
    succeeded = [end for end in last if end.succeeded]
    timed = [(end, end.duration) for end in succeeded if end.duration is not None]
    durations = (histograms.duration_bucket(seconds) for _, seconds in timed)
    finishes = (histograms.time_bucket(end.at) for end, _ in timed if not end.backfill)
    return totals._replace(
        succeeded=totals.succeeded + len(succeeded),
        failed=totals.failed + len(last) - len(succeeded),
        durations=histograms.adding(totals.durations, durations),
        finishes=histograms.adding(totals.finishes, finishes),
    )


def _with_recoveries(totals: Totals, ends: list[RunEnd]) -> Totals:
    """Counts replaced ends too, as clearing a failed run is the usual way to recover."""
    count, seconds, since = totals.recoveries, totals.recovery_seconds, totals.failing_since
    for end in ends:
        if end.backfill:
            continue
        if not end.succeeded:
            since = since or end.at
        elif since:
            count, seconds, since = count + 1, seconds + round((end.at - since).total_seconds()), None
    return totals._replace(recoveries=count, recovery_seconds=seconds, failing_since=since)
