"""Builds the view of how reliable each DAG was in a period, from the daily totals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any, Literal, NamedTuple

from sqlalchemy.engine import Connection

from airflow_windsock.model import histograms
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.totals import KEPT, Totals, day_of, first_kept_day
from airflow_windsock.services.operations import RefusedError
from airflow_windsock.store import daily_totals, events
from airflow_windsock.store.key_values import TOTALS_SEQ
from airflow_windsock.views.alert_list import PAGE
from airflow_windsock.views.viewer import Viewer

ReliabilityPeriod = Literal["7d", "30d", "90d", "13mo"]
DAYS: dict[ReliabilityPeriod, int] = {"7d": 7, "30d": 30, "90d": 90, "13mo": KEPT.days}
SortKey = Literal[
    "dag_id", "runs", "success_rate", "change", "median", "p95", "finish", "deadlines", "recovery"
]
SortOrder = Literal["asc", "desc"]

_DAY = timedelta(days=1)
_FAR_BEHIND = 10_000  # events
_NOTHING = Totals()


@dataclass(frozen=True, kw_only=True)
class Counts:
    """The figures that add up across DAGs."""

    runs: int
    succeeded: int
    failed: int
    success_rate: float | None  # from 0 to 1
    deadlines: int
    deadlines_met: int
    recoveries: int
    mean_recovery_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Figures(Counts):
    """One DAG's figures for a period. The times are those of its successful runs."""

    median_seconds: float | None
    p95_seconds: float | None
    usual_finish: time | None  # UTC


@dataclass(frozen=True, kw_only=True)
class Change:
    """How the figures differ from the period before. Each is null unless both periods have it."""

    success_rate: float | None  # a difference: 0.05 is five points more
    deadline_rate: float | None  # the same, of the share of deadlines met
    median: float | None  # a share of the earlier one: 0.25 is a quarter longer


@dataclass(frozen=True, kw_only=True)
class DagReliability(Figures):
    dag_id: str
    owners: tuple[str, ...]
    tags: tuple[str, ...]
    paused: bool
    removed: bool
    previous: Figures | None
    change: Change


@dataclass(frozen=True, kw_only=True)
class Reliability:
    since: date
    until: date  # the last day, which is included
    previous_since: date | None  # null if the period before reaches back further than totals are kept
    sort: SortKey
    order: SortOrder
    dags: list[DagReliability]
    total_entries: int
    totals: Counts  # of all pages
    previous_totals: Counts | None
    change: Change
    complete: bool  # false until an engine has counted the stored events
    # What the viewer can filter by.
    owners: list[str]
    tags: list[str]


class _Between(NamedTuple):
    """One DAG's totals at both ends of a period. Each figure is computed only when asked for."""

    start: Totals
    end: Totals

    def counts(self) -> Counts:
        return _counts([self])

    def success_rate(self) -> float | None:
        succeeded = self.end.succeeded - self.start.succeeded
        return _ratio(succeeded, succeeded + self.end.failed - self.start.failed)

    def duration_at(self, percent: int) -> float | None:
        return histograms.duration_at(histograms.between(self.start.durations, self.end.durations), percent)

    def usual_finish(self) -> time | None:
        return histograms.usual_time(histograms.between(self.start.finishes, self.end.finishes))

    def figures(self) -> Figures:
        durations = histograms.between(self.start.durations, self.end.durations)
        return Figures(
            **vars(self.counts()),
            median_seconds=histograms.duration_at(durations, 50),
            p95_seconds=histograms.duration_at(durations, 95),
            usual_finish=self.usual_finish(),
        )


class _Row(NamedTuple):
    dag_id: str
    current: _Between
    previous: _Between | None


class _Sort(NamedTuple):
    value: Callable[[_Row], Any]
    worst_first: SortOrder
    needs: str = "recovery_seconds"  # the last field of `Totals` that it reads


_SORTS: dict[SortKey, _Sort] = {
    "dag_id": _Sort(lambda row: row.dag_id, "asc"),
    "runs": _Sort(lambda row: row.current.counts().runs, "desc"),
    "success_rate": _Sort(lambda row: row.current.success_rate(), "asc"),
    "change": _Sort(
        lambda row: (
            _difference(row.previous.success_rate(), row.current.success_rate()) if row.previous else None
        ),
        "asc",
    ),
    "median": _Sort(lambda row: row.current.duration_at(50), "desc", "durations"),
    "p95": _Sort(lambda row: row.current.duration_at(95), "desc", "durations"),
    "finish": _Sort(lambda row: row.current.usual_finish(), "desc", "finishes"),
    "deadlines": _Sort(lambda row: _deadline_rate(row.current.counts()), "asc"),
    "recovery": _Sort(lambda row: row.current.counts().mean_recovery_seconds, "desc"),
}


def reliability(
    viewer: Viewer,
    *,
    period: ReliabilityPeriod = "30d",
    since: str | None = None,
    until: str | None = None,
    owner: str | None = None,
    tag: str | None = None,
    sort: SortKey = "success_rate",
    order: SortOrder | None = None,
    limit: int | None = PAGE,
    offset: int = 0,
) -> Reliability:
    """Build the view. The period ends today or on `until`, and `since` overrides its length."""
    first, last = _days(viewer, period, since, until)
    previous_first = first - (last - first + _DAY)
    has_previous = previous_first >= first_kept_day(viewer.now)
    selected, known = viewer.select(None, owner, tag), viewer.dags
    bounds, order = (
        [first, last + _DAY, *([previous_first] if has_previous else [])],
        order or _SORTS[sort].worst_first,
    )
    with viewer.store.reading() as db:
        # Histograms are most of a row, so they are read only for sorting and for the DAGs that are shown.
        found = daily_totals.before(db, bounds, through="finishes" if limit is None else _SORTS[sort].needs)
        dag_ids = known.keys() | found[1].keys()
        rows = _rows(sorted(dag_ids if selected is None else dag_ids & selected), found)
        # A removed DAG is listed only for a period in which it ran.
        listed = [row for row in rows if row.dag_id in known or row.current.start != row.current.end]
        shown = _sorted(listed, sort, order)[offset:][:limit]
        if shown and limit is not None:
            shown_ids = [row.dag_id for row in shown]
            shown = _rows(shown_ids, daily_totals.before(db, bounds, shown_ids))
        complete = _is_complete(db, day_of(viewer.now))
    totals = _counts([row.current for row in rows])
    previous_totals = _counts([row.previous for row in rows if row.previous]) if has_previous else None
    return Reliability(
        since=first,
        until=last,
        previous_since=previous_first if has_previous else None,
        sort=sort,
        order=order,
        dags=[_dag(row, known.get(row.dag_id)) for row in shown],
        total_entries=len(listed),
        totals=totals,
        previous_totals=previous_totals,
        change=_change(previous_totals, totals),
        complete=complete,
        owners=sorted({owner for dag in known.values() for owner in dag.owners}),
        tags=sorted({tag for dag in known.values() for tag in dag.tags}),
    )


def _days(
    viewer: Viewer, period: ReliabilityPeriod, since: str | None, until: str | None
) -> tuple[date, date]:
    """Return the first and last day, within those that have totals."""
    today, first_kept = day_of(viewer.now), first_kept_day(viewer.now)
    last = min(_date("until", until), today) if until else today
    if last < first_kept:
        raise RefusedError(f"until: totals are kept for 13 months. Choose {first_kept} or a later day.")
    first = _date("since", since) if since else last - timedelta(days=DAYS[period] - 1)
    if first > last:
        raise RefusedError(f"since: {first} is after the period's last day, {last}. Choose an earlier day.")
    return max(first, first_kept), last


def _date(field: str, text: str) -> date:
    try:
        if match := re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", text.strip()):
            return date(*map(int, match.groups()))
    except ValueError:
        pass
    raise RefusedError(f"{field}: this is not a date. Write year, month and day, as in 2026-03-31.")


def _is_complete(db: Connection, today: date) -> bool:
    """Return whether no more is uncounted than the engine's next passes will count."""
    counted, last = TOTALS_SEQ.get(db) or 0, events.last_seq(db)
    is_behind = last - counted > (_FAR_BEHIND if counted else 0)
    return not is_behind and not daily_totals.count_stale(db, today - _DAY)


def _rows(dag_ids: list[str], totals_at_bounds: list[dict[str, Totals]]) -> list[_Row]:
    starts, ends, *earlier = totals_at_bounds
    rows = []
    for dag_id in dag_ids:
        start = starts.get(dag_id, _NOTHING)
        previous = _Between(earlier[0].get(dag_id, _NOTHING), start) if earlier else None
        rows.append(_Row(dag_id, _Between(start, ends.get(dag_id, _NOTHING)), previous))
    return rows


def _sorted(rows: list[_Row], sort: SortKey, order: SortOrder) -> list[_Row]:
    """DAGs without the figure come last in either order. Ties keep their order."""
    valued = [(_SORTS[sort].value(row), row) for row in rows]
    ranked = sorted(
        (each for each in valued if each[0] is not None), key=lambda each: each[0], reverse=order == "desc"
    )
    return [row for _, row in ranked] + [row for value, row in valued if value is None]


def _counts(periods: Sequence[_Between]) -> Counts:
    succeeded = failed = met = missed = recoveries = seconds = 0
    for start, end in periods:
        succeeded += end.succeeded - start.succeeded
        failed += end.failed - start.failed
        met += end.deadlines_met - start.deadlines_met
        missed += end.deadlines_missed - start.deadlines_missed
        recoveries += end.recoveries - start.recoveries
        seconds += end.recovery_seconds - start.recovery_seconds
    return Counts(
        runs=succeeded + failed,
        succeeded=succeeded,
        failed=failed,
        success_rate=_ratio(succeeded, succeeded + failed),
        deadlines=met + missed,
        deadlines_met=met,
        recoveries=recoveries,
        mean_recovery_seconds=_ratio(seconds, recoveries),
    )


def _dag(row: _Row, dag: Dag | None) -> DagReliability:
    figures, previous = row.current.figures(), row.previous.figures() if row.previous else None
    return DagReliability(
        **vars(figures),
        dag_id=row.dag_id,
        owners=dag.owners if dag else (),
        tags=dag.tags if dag else (),
        paused=bool(dag and dag.paused),
        removed=dag is None,
        previous=previous,
        change=_change(previous, figures),
    )


def _change(before: Counts | None, after: Counts) -> Change:
    if before is None:
        return Change(success_rate=None, deadline_rate=None, median=None)
    median = None
    if isinstance(before, Figures) and isinstance(after, Figures) and before.median_seconds:
        median = _difference(1, _ratio(after.median_seconds, before.median_seconds))
    return Change(
        success_rate=_difference(before.success_rate, after.success_rate),
        deadline_rate=_difference(_deadline_rate(before), _deadline_rate(after)),
        median=median,
    )


def _deadline_rate(counts: Counts) -> float | None:
    return _ratio(counts.deadlines_met, counts.deadlines)


def _ratio(part: float | None, whole: float) -> float | None:
    return part / whole if whole and part is not None else None


def _difference(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before
