"""These queries find the runs that were open during a past period, for backtests."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from airflow_windsock.host.db.live_state import RECENT_RUNS, RunIds
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.records import Instance, iteration_of
from airflow_windsock.host.db.runs import ENDED
from airflow_windsock.host.db.schedules import timetable_columns
from airflow_windsock.host.db.tables import dag_run
from airflow_windsock.host.timetables import TimetableRun

_run = dag_run.c


class RunStart(NamedTuple):
    """When a run started, beside its place in the timetable."""

    place: TimetableRun
    is_scheduled: bool
    was_cleared: bool  # which overwrote its start
    started_at: datetime | None
    ended_at: datetime | None


def ids(reading: Reading, since: datetime, until: datetime, *, for_medians: bool) -> Sequence[int]:
    """Return their ids by `run_at`. `for_medians` adds each DAG's last successes before the period."""
    wanted = sa.or_(_run.state.not_in(ENDED), _run.end_date >= since)
    if for_medians:
        place = sa.func.row_number().over(partition_by=_run.dag_id, order_by=_run.id.desc()).label("place")
        earlier = sa.select(_run.id, place).where(_run.state == "success", _run.end_date < since).subquery()
        wanted |= _run.id.in_(sa.select(earlier.c.id).where(earlier.c.place <= RECENT_RUNS))
    run_at = reading.schema.run_at
    return reading.values(sa.select(_run.id).where(wanted, run_at <= until).order_by(run_at, _run.id))


def first_made(reading: Reading) -> dict[str, datetime]:
    """Return when each DAG's oldest run was queued."""
    query = sa.select(_run.dag_id, sa.func.min(_run.queued_at)).where(_run.queued_at.is_not(None))
    return dict(reading.rows(query.group_by(_run.dag_id)))


def starts(reading: Reading, dag_id: str, since: datetime) -> list[RunStart]:
    """Return a DAG's runs that had not ended by `since`, and its last two scheduled ones that had."""
    query = sa.select(
        _run.run_type,
        _run.state,
        _run.clear_number,
        _run.start_date,
        _run.end_date,
        *timetable_columns(reading),
    ).where(_run.dag_id == dag_id)
    earlier = query.where(_run.run_type == "scheduled", _run.state.in_(ENDED), _run.end_date < since)
    rows = [
        *reading.rows(earlier.order_by(reading.schema.run_at.desc()).limit(2)),
        *reading.rows(query.where(sa.or_(_run.state.not_in(ENDED), _run.end_date >= since))),
    ]
    return [
        # A queued run that is marked gets an end, and no start.
        RunStart(TimetableRun(*place), type_ == "scheduled", bool(clears), start or end, end)
        for type_, state, clears, start, stored_end, *place in rows
        for end in [stored_end if state in ENDED else None]
    ]


def first_start_after(reading: Reading, dag_id: str, moment: datetime) -> datetime | None:
    query = sa.select(sa.func.min(_run.start_date)).where(_run.dag_id == dag_id, _run.start_date > moment)
    found: datetime | None = reading.values(query)[0]
    return found


def scheduled_times(reading: Reading, runs: Collection[RunIds]) -> dict[RunIds, dict[Instance, datetime]]:
    """Return when the latest try of each task instance was scheduled. Airflow 2 does not record that."""
    found: dict[RunIds, dict[Instance, datetime]] = {}
    if reading.schema.is_airflow_3:
        layout, task = reading.layout, reading.layout.task_instance.c
        place = (column.label(name) for name, column in layout.place._asdict().items())
        query = sa.select(task.dag_id, task.run_id, task.task_id, task.scheduled_dttm, *place)
        query = query.where(layout.is_current, task.scheduled_dttm.is_not(None))
        for row in reading.rows_matching(query, (task.dag_id, task.run_id), runs):
            instance = (row.task_id, row.map_index, iteration_of(row))
            found.setdefault((row.dag_id, row.run_id), {})[instance] = row.scheduled_dttm
    return found
