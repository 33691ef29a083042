"""These queries read the current and earlier tries of tasks, in whichever layout the database has."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_windsock.host.db.layouts.base import TryTable
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.records import LogEntry, Span, TaskKey, TryRow
from airflow_windsock.host.db.tables import AirflowDateTime, changed, dag_run, in_each_run, same_run

ENDED = ("success", "failed", "up_for_retry", "skipped", "upstream_failed")
SLICE = 500  # items of a mapped task that are read together
_RUN = dag_run.c.id.label("run")

RowFilter = Callable[[Any], Any]  # takes any try table's columns


def changes_in_runs(
    reading: Reading, runs: Collection[int], after: datetime, until: datetime | None
) -> list[Any]:
    """Return the queries for the runs' ended tries that changed in this period."""
    return list(
        _queries_in_runs(reading, runs, lambda row: row.state.in_(ENDED) & changed(row, after, until))
    )


def slice_start(map_index: int) -> int:
    return map_index - map_index % SLICE


def of_runs(reading: Reading, runs: Collection[int]) -> list[TryRow]:
    return _select_in_runs(reading, runs, lambda row: sa.true())


def of_tasks(reading: Reading, tasks: Collection[TaskKey], near: Collection[int] = ()) -> list[TryRow]:
    """Return the tasks' tries. With map indexes in `near`, only those of the slices that have them."""
    sources = reading.layout.try_tables
    selects = [
        query.where(_is_near(query.selected_columns.map_index, near)) for query in map(joined, sources)
    ]
    conditions = (reading.matching((t.c.dag_id, t.c.run_id, t.c.task_id), tasks) for t in _tables(reading))
    return [
        found
        for batch in zip(*conditions, strict=True)
        for found in fetch(reading, sa.union_all(*(s.where(c) for s, c in zip(selects, batch, strict=True))))
    ]


def ended_in_runs(
    reading: Reading, runs: Collection[int], since: datetime, until: datetime, *, or_changed: bool
) -> list[TryRow]:
    """Return the tries that ended in this period or, with `or_changed`, ended earlier and changed since."""
    return _select_in_runs(reading, runs, lambda row: _ended(row, since, until, or_changed))


def spans(reading: Reading, since: datetime, until: datetime, *, or_changed: bool) -> list[Span]:
    """Scan for the runs that have tries for `ended_in_runs`. A run can appear twice."""

    def select(table: Any) -> Any:
        row, at = table.c, _ended_at(table.c)
        times = sa.select(
            row.dag_id, row.run_id, sa.func.min(at).label("since"), sa.func.max(at).label("until")
        )
        found = times.where(_ended(row, since, until, or_changed)).group_by(row.dag_id, row.run_id).subquery()
        return sa.select(run_of(found), found.c.since, found.c.until)

    return [Span._make(row) for row in reading.rows(sa.union_all(*map(select, _tables(reading)))) if row[0]]


def count_ended(reading: Reading, since: datetime, until: datetime) -> int:
    counts = (
        sa.select(sa.func.count()).select_from(t).where(_ended(t.c, since, until)) for t in _tables(reading)
    )
    return sum(reading.values(sa.union_all(*counts)))


def end_times(reading: Reading, since: datetime, until: datetime, every: int) -> list[datetime]:
    """Return the times that divide this period's tries into batches of about `every`."""
    ends = (sa.select(_ended_at(t.c).label("at")).where(_ended(t.c, since, until)) for t in _tables(reading))
    at = sa.union_all(*ends).subquery().c.at
    numbered = sa.select(at, sa.func.row_number(type_=sa.Integer).over(order_by=at).label("n")).subquery()
    return sorted(set(reading.values(sa.select(numbered.c.at).where(numbered.c.n % every == 0))))


def entries(reading: Reading, tasks: Collection[TaskKey], near: Collection[int] = ()) -> list[LogEntry]:
    """Return what Airflow logged about the tries that `of_tasks` returns, oldest first."""
    query = reading.layout.entries(reading.schema)
    entry = query.selected_columns
    query = query.where(entry.try_number.is_not(None), entry.dttm.is_not(None)).order_by(entry.dttm)
    query = query.where(_is_near(entry.map_index, near))
    key = (entry.dag_id, entry.run_id, entry.task_id)
    return [LogEntry(*row) for row in reading.rows_matching(query, key, tasks)]


def last_successes(
    reading: Reading, tasks: Collection[tuple[str, str, int]], before: datetime
) -> dict[tuple[str, str, int], datetime]:
    """Return when each task last succeeded, by DAG, task and map index."""
    successes = _successes(reading, tasks, before)

    def latest(match: Any) -> Any:
        *key, ended_at = successes.where(match).subquery().c
        return sa.select(*key, sa.func.max(ended_at)).group_by(*key)

    row = reading.layout.task_instance.c
    matches = reading.matching((row.dag_id, row.task_id), {task[:2] for task in tasks})
    return {found[:3]: found[3] for match in matches for found in reading.rows(latest(match))}


def successes_between(
    reading: Reading, tasks: Collection[tuple[str, str, int]], since: datetime, before: datetime
) -> list[tuple[tuple[str, str, int], datetime]]:
    row = reading.layout.task_instance.c
    query = _successes(reading, tasks, before).where(row.end_date >= since)
    found = reading.rows_matching(query, (row.dag_id, row.task_id), {task[:2] for task in tasks})
    return [(each[:3], each[3]) for each in found]


def _successes(reading: Reading, tasks: Collection[tuple[str, str, int]], before: datetime) -> Any:
    row, map_index = reading.layout.task_instance.c, reading.layout.place.map_index.label("map_index")
    return sa.select(row.dag_id, row.task_id, map_index, row.end_date).where(
        row.state == "success", row.end_date < before, _is_near(map_index, {task[2] for task in tasks})
    )


def _is_near(map_index: Any, indexes: Collection[int]) -> Any:
    """Select the slices that have these map indexes, or everything if there are none."""
    starts = set(map(slice_start, indexes))
    firsts = sorted(start for start in starts if start - SLICE not in starts)
    lasts = sorted(start + SLICE - 1 for start in starts if start + SLICE not in starts)
    spans = [map_index.between(first, last) for first, last in zip(firsts, lasts, strict=True)]
    return sa.or_(*spans) if spans else sa.true()


def _tables(reading: Reading) -> list[Any]:
    return [source.table for source in reading.layout.try_tables]


def _ended_at(row: Any) -> Any:
    return sa.func.coalesce(row.end_date, row.updated_at, type_=AirflowDateTime())


def _ended(row: Any, since: datetime, until: datetime, or_changed: bool = False) -> Any:
    at = _ended_at(row)
    recent = sa.or_(at >= since, row.updated_at >= since) if or_changed else at >= since
    return sa.and_(row.state.in_(ENDED), recent, at < until)


def run_of(table: Any) -> Any:
    """Select a row's run id. With a join, a planner may walk every run, several times slower than a scan."""
    return sa.select(dag_run.c.id).where(same_run(table.c)).scalar_subquery()


def _select_in_runs(reading: Reading, runs: Collection[int], condition: RowFilter) -> list[TryRow]:
    return [row for query in _queries_in_runs(reading, runs, condition) for row in fetch(reading, query)]


def _queries_in_runs(reading: Reading, runs: Collection[int], condition: RowFilter) -> Iterator[Any]:
    def select(source: TryTable) -> Any:
        table = source.table
        if reading.dialect != "postgresql":
            return joined(source).where(condition(table.c))
        # Given many runs, PostgreSQL would scan the table. An OFFSET keeps it to a look-up for each run.
        found = sa.select(*source.columns).where(in_each_run(table.c), condition(table.c)).correlate(dag_run)
        lateral = found.offset(0).lateral()
        return sa.select(_RUN, *lateral.c).select_from(dag_run.join(lateral, sa.true()))

    # One statement, so that no try is missed while Airflow moves it from one table to another.
    for among in reading.among(dag_run.c.id, runs):
        yield sa.union_all(*(select(source).where(among) for source in reading.layout.try_tables))


def joined(source: TryTable) -> Any:
    """Select the fields of a `TryRow`."""
    table = source.table
    return sa.select(_RUN, *source.columns).select_from(dag_run.join(table, same_run(table.c)))


def fetch(reading: Reading, query: Any) -> list[TryRow]:
    return list(map(TryRow._make, reading.rows(query)))
