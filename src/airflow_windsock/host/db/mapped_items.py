"""These queries read a mapped task with many items a slice at a time, so that none of them reads it whole."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_windsock.host.db import tries
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.records import TryRow
from airflow_windsock.host.db.tables import dag_run, in_each_run
from airflow_windsock.host.db.tries import SLICE

MOST_ROWS = 2 * SLICE  # up to this many items are read at once, whatever their tasks
MANY_ITEMS = 100  # past that, a task with more changed items is read in slices

TaskOfRun = tuple[int, str]  # a run's number and a task's id


class Slice(NamedTuple):
    run: int
    task_id: str
    first_index: int


class Tally(NamedTuple):
    """The ended tries of a slice that are in one state. It changes whenever they do."""

    state: str
    tries: int
    numbers: int  # their sum
    updated_at: datetime | None  # the latest
    ended_at: datetime | None  # likewise


def without_large_tasks(
    reading: Reading, changes: Sequence[Any], run_count: int
) -> tuple[list[TryRow], set[TaskOfRun]]:
    """Run queries for tries. Return their rows apart from those of large mapped tasks, and those tasks."""
    most = MOST_ROWS + run_count  # many runs have many changes without any large task
    few = [row for query in changes for row in tries.fetch(reading, query.limit(most + 1))]
    if len(few) <= most and sum(row.map_index >= 0 for row in few) <= MOST_ROWS:
        return few, set()
    rows: list[TryRow] = []
    large: set[TaskOfRun] = set()
    for found in (query.subquery() for query in changes):
        task = (found.c.run, found.c.task_id)
        counted = sa.select(*task).where(_is_item(found.c)).group_by(*task)
        own = [(run, task_id) for run, task_id in reading.rows(counted.having(sa.func.count() > MANY_ITEMS))]
        own = [each for each in own if each[0] is not None]  # its run has been deleted
        is_left_out = _is_item(found.c) & sa.tuple_(*task).in_(own) if own else sa.false()
        rows += tries.fetch(reading, sa.select(found).where(~is_left_out))
        large.update(own)
    return rows, large


def tallies(reading: Reading, tasks: Collection[TaskOfRun]) -> dict[Slice, frozenset[Tally]]:
    found: dict[Slice, set[Tally]] = {}
    for task in tasks:
        row = _items_of(reading, *task).c
        first_index = row.map_index - row.map_index % sa.literal_column(str(SLICE))
        latest = (sa.func.max(row.updated_at), sa.func.max(row.ended_at))
        query = sa.select(first_index, row.state, sa.func.count(), sa.func.sum(row.number), *latest)
        for index, *tally in reading.rows(query.where(_is_item(row)).group_by(first_index, row.state)):
            found.setdefault(Slice(*task, index), set()).add(Tally(*tally))
    return {each: frozenset(own) for each, own in found.items()}


def of_slice(reading: Reading, wanted: Slice) -> list[TryRow]:
    items = _items_of(reading, wanted.run, wanted.task_id)
    in_slice = items.c.map_index.between(wanted.first_index, wanted.first_index + SLICE - 1)
    return tries.fetch(reading, sa.select(items).where(in_slice, _is_item(items.c)))


def large_runs(reading: Reading, runs: Collection[int]) -> set[int]:
    """Return those of the runs that have over MOST_ROWS task instances."""
    of_run = sa.select(sa.func.count()).where(in_each_run(reading.layout.task_instance.c))
    query = sa.select(dag_run.c.id).where(of_run.scalar_subquery() > MOST_ROWS)
    return {id_ for (id_,) in reading.rows_among(query, dag_run.c.id, runs)}


def examples(reading: Reading, run: int) -> list[TryRow]:
    """Return what tells why a run failed: by task and state, the first to end and the last to change."""
    current = tries.joined(reading.layout.try_tables[0]).where(dag_run.c.id == run, reading.layout.is_current)
    row = current.subquery().c
    alike = (row.task_id, row.state, row.iteration_number)
    orders = ((row.ended_at, row.map_index), (row.updated_at.desc(), row.map_index))
    places = (sa.func.row_number().over(partition_by=alike, order_by=order) for order in orders)
    *fields, first, last = sa.select(*row, *places).subquery().c
    return tries.fetch(reading, sa.select(*fields).where((first == 1) | (last == 1)))


def _items_of(reading: Reading, run: int, task_id: str) -> Any:
    selects = (
        tries.joined(source).where(
            dag_run.c.id == run, source.table.c.task_id == task_id, source.table.c.state.in_(tries.ENDED)
        )
        for source in reading.layout.try_tables
    )
    return sa.union_all(*selects).subquery()


def _is_item(row: Any) -> Any:
    return (row.map_index >= 0) & row.iteration_number.is_(None)
