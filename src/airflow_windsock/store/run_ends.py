"""Keeps a narrow row for each end of a run, long after its event is pruned.

The daily totals are computed from these, which is how a run that ends again replaces its earlier count.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.events import Event
from airflow_windsock.model.totals import RunEnd
from airflow_windsock.store.columns import hash_of
from airflow_windsock.store.statements import among, insert, update
from airflow_windsock.store.tables import run_ends

_end = run_ends.c


def add(db: Connection, new: Sequence[tuple[int, Event]]) -> list[tuple[str, datetime]]:
    """Stores runs' events under their ids. Returns the DAG and time of each end that is new or replaced."""
    runs = {seq: hash_of(event.dag_id, event.run_id) for seq, event in new}
    query = sa.select(_end.run, _end.at, _end.id, _end.dag_id).where(~_end.replaced)
    wanted = among(db, [_end.run], {(run,) for run in runs.values()})
    stored = [tuple(row) for some in wanted for row in db.execute(query.where(some))]
    ends = [*stored, *((runs[seq], event.at, seq, event.dag_id) for seq, event in new)]
    last = {run: seq for run, _, seq, _ in sorted(ends)}
    update(db, run_ends, "id", "replaced", {seq: True for run, _, seq, _ in stored if last[run] != seq})
    rows = (
        {
            "id": seq,
            "run": runs[seq],
            "dag_id": event.dag_id,
            "at": event.at,
            "succeeded": event.state == "success",
            "duration": None if event.marked_by or event.cause == "manual" else event.duration,
            "backfill": event.run_type == "backfill",
            "replaced": last[runs[seq]] != seq,
        }
        for seq, event in new
    )
    insert(db, run_ends, rows)
    return [(dag_id, at) for _, at, _, dag_id in ends]


def new_marks(db: Connection, marks: Iterable[Event]) -> list[tuple[int, Event]]:
    """Returns those not yet stored of some marks that have no event. Each gets a negative id of its own."""
    by_id = {-int(hash_of(each.dag_id, each.run_id, each.at.timestamp())[:15], 16): each for each in marks}
    wanted = among(db, [_end.id], [(id_,) for id_ in by_id])
    stored = {id_ for some in wanted for id_ in db.scalars(sa.select(_end.id).where(some))}
    return [(id_, mark) for id_, mark in by_id.items() if id_ not in stored]


def since(db: Connection, dag_ids: Collection[str], start: datetime) -> dict[str, list[RunEnd]]:
    """Returns each DAG's ends in order of time."""
    query = (
        sa.select(_end.dag_id, *(_end[name] for name in RunEnd._fields))
        .where(_end.dag_id.in_(dag_ids), _end.at >= start)
        .order_by(_end.at, _end.id)
    )
    found = defaultdict(list)
    for dag_id, *values in db.execute(query).all():
        found[dag_id].append(RunEnd(*values))
    return found
