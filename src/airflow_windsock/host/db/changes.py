"""These queries scan Airflow's tables for what has changed, since no index has the time of a change."""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_windsock.host.db import runs, tries
from airflow_windsock.host.db.mapped_items import MANY_ITEMS
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.records import Span
from airflow_windsock.host.db.tables import changed, dag_run


class RunChanges(NamedTuple):
    """How many rows of one run have changed: its own, and its tries'. Only those that have ended count."""

    rows: int
    unread: int  # of those
    latest: datetime


def by_run(
    reading: Reading, after: datetime, until: datetime | None, unread: tuple[datetime, datetime]
) -> dict[int, RunChanges]:
    """Return the changes in a period. `unread` is the part of it that no pass has read."""

    def select(table: Any, ended: Collection[str]) -> Any:
        row = table.c
        counts = (sa.func.count(), sa.func.count(sa.case((changed(row, *unread), 1))))
        times = (sa.func.max(row.updated_at), sa.func.max(row.end_date))
        query = sa.select(row.dag_id, row.run_id, *counts, *times).group_by(row.dag_id, row.run_id)
        found = query.where(row.state.in_(ended), changed(row, after, until)).subquery()
        return sa.select(tries.run_of(found), *list(found.c)[2:])

    found: dict[int, RunChanges] = {}
    for run, rows, new, *times in _in_all_tables(reading, select):
        own = found.get(run, RunChanges(0, 0, after))
        found[run] = RunChanges(own.rows + rows, own.unread + new, max(own.latest, *filter(None, times)))
    return found


def spans(reading: Reading, after: datetime, until: datetime) -> list[Span]:
    """Return when the runs changed in a period. A run can appear several times."""

    def select(table: Any, ended: Collection[str]) -> Any:
        row = table.c
        times = (sa.case((at.between(after, until), at)) for at in (row.updated_at, row.end_date))
        extremes = (extreme for at in times for extreme in (sa.func.min(at), sa.func.max(at)))
        query = sa.select(row.dag_id, row.run_id, *extremes)
        query = query.where(row.state.in_(ended), changed(row, after, until))
        found = query.group_by(row.dag_id, row.run_id).subquery()
        return sa.select(tries.run_of(found), *list(found.c)[2:])

    found = ((run, list(filter(None, times))) for run, *times in _in_all_tables(reading, select))
    return [Span(run, min(times), max(times)) for run, times in found]


def times_after_tries(
    reading: Reading, after: datetime, before: datetime, every: int, most: int
) -> list[datetime]:
    """Return the first `most` times in a period by which `every` more tries had changed.

    A large mapped task counts for few, as it is read in slices.
    """
    at = reading.layout.task_instance.c.updated_at
    query = sa.select(at).where(at > after, at < before, reading.layout.place.map_index < MANY_ITEMS)
    [first] = query.order_by(at).limit(most * every + 1).subquery().c
    earlier = sa.func.row_number(type_=sa.Integer).over(order_by=first) - 1
    row = sa.select(first.label("at"), earlier.label("earlier")).subquery().c
    return sorted(set(reading.values(sa.select(row.at).where(row.earlier > 0, row.earlier % every == 0))))


def _in_all_tables(reading: Reading, select: Callable[[Any, Collection[str]], Any]) -> list[Any]:
    """Run a query, which begins with a run's id, on the runs and the tries. Deleted runs are left out."""
    of_tries = (select(source.table, tries.ENDED) for source in reading.layout.try_tables)
    rows = reading.rows(sa.union_all(select(dag_run, runs.ENDED), *of_tries))
    return [row for row in rows if row[0] is not None]
