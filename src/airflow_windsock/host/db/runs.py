"""These queries read Airflow's DAG runs."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.placeholders import unless_placeholder
from airflow_windsock.host.db.records import RunRow, Span
from airflow_windsock.host.db.tables import changed, dag_run, log, log_template, same_run

OPEN = ("running", "queued")
ENDED = ("success", "failed")
REORDERED_IDS = 200  # how far below the highest id a run may still be waiting for its commit
RECENT_IDS = 10_000
LATEST_ENTRIES = 20_000  # of the `log` table; a change that only an earlier one reveals is left to a sweep

RUN_TYPES = {"dataset_triggered": "asset_triggered"}
_DELETIONS = ("delete_dag_run", "api.delete_dag_run", "ui.delete_dag_run")
_IN_NO_ID = re.compile(r"[\0\ud800-\udfff]")
_IN_NO_MYSQL_ID = re.compile(r"[\0\ud800-\udfff\U00010000-\U0010ffff]")  # three bytes to a character
_run = dag_run.c
_ended_at = sa.func.coalesce(_run.end_date, _run.updated_at)


def in_open_state(state: str) -> Any:
    # Each open state has a partial index, which only a literal can use.
    return _run.state == sa.literal_column(f"'{state}'", sa.String)


def open_ids(reading: Reading) -> set[int]:
    queries = (sa.select(_run.id).where(in_open_state(state)) for state in OPEN)
    return set(reading.values(sa.union_all(*queries)))


def newest_ids(reading: Reading, after: int | None) -> set[int]:
    """Return the ids above `after`, and always the last few: ids can commit out of order or start again."""
    ids = set(reading.values(sa.select(_run.id).order_by(_run.id.desc()).limit(REORDERED_IDS)))
    if after is not None and ids and min(ids) > after:
        ids.update(reading.values(sa.select(_run.id).where(_run.id > after)))
    return ids


def logged_ids(reading: Reading, after: datetime) -> set[int]:
    """Return the ids of the runs that Airflow's `log` table has mentioned since `after`."""
    entries = sa.select(log.c.dag_id, log.c.run_id).where(log.c.dttm > after).order_by(log.c.dttm.desc())
    names = sa.select(entries.limit(LATEST_ENTRIES).subquery()).distinct().subquery()
    # Not a join, for which a planner may walk through every run.
    run = sa.select(_run.id).where(same_run(names.c))
    return set(reading.values(sa.select(run.scalar_subquery()).select_from(names))) - {None}


def named_ids(reading: Reading, names: Collection[tuple[str, str]]) -> set[int]:
    """Return the ids of these runs. A request may have named text that the database would refuse."""
    refused = _IN_NO_ID if reading.dialect in ("postgresql", "sqlite") else _IN_NO_MYSQL_ID
    possible = [name for name in names if not refused.search("".join(name))]
    return {id_ for [id_] in reading.rows_matching(sa.select(_run.id), (_run.dag_id, _run.run_id), possible)}


def changed_states(
    reading: Reading, ids: Collection[int], after: datetime, until: datetime | None
) -> dict[int, str]:
    """Return the states of those of the runs that have ended, and changed in this period."""
    query = sa.select(_run.id, _run.state).where(_run.state.in_(ENDED), changed(_run, after, until))
    return dict(reading.rows_among(query, _run.id, ids))


def spans(reading: Reading, since: datetime, until: datetime, *, or_changed: bool) -> list[Span]:
    """Scan for runs that ended in this period or, with `or_changed`, ended earlier and changed since."""
    recent = sa.or_(_ended_at >= since, _run.updated_at >= since) if or_changed else _ended_at >= since
    query = sa.select(_run.id, _ended_at).where(_run.state.in_(ENDED), recent, _ended_at < until)
    return [Span(id_, at, at) for id_, at in reading.rows(query)]


def count_ended(reading: Reading, since: datetime, until: datetime) -> int:
    ended = sa.and_(_run.state.in_(ENDED), _ended_at >= since, _ended_at < until)
    return int(reading.values(sa.select(sa.func.count()).select_from(dag_run).where(ended))[0])


def by_id(reading: Reading, ids: Collection[int]) -> dict[int, RunRow]:
    query = sa.select(
        _run.id,
        log_template.c.created_at,
        _run.created_at if reading.schema.dates_runs else sa.null(),
        _run.dag_id,
        _run.run_id,
        _run.run_type,
        _run.state,
        _run.clear_number,
        reading.schema.run_at,
        *map(unless_placeholder, (_run.queued_at, _run.start_date, _run.end_date)),
        _run.updated_at,
        _run.last_scheduling_decision,
    ).select_from(dag_run.outerjoin(log_template, log_template.c.id == _run.log_template_id))
    deletions = _deletions(reading) if ids and not reading.schema.dates_runs else {}
    runs = {}
    for row in reading.rows_among(query, _run.id, ids):
        id_, born, created_at, dag_id, run_id, run_type, state, clears, *times = row
        deleted = (at for at in deletions.get((dag_id, run_id), ()) if at < (row.queued_at or at))
        created_at = created_at or max(deleted, default=None)
        # Ids start again after `db reset`, and so does the log template, which a run keeps for life.
        # SQLite also gives a new run the id of one just deleted.
        if reading.dialect == "sqlite":
            born = created_at or born
        key = f"{id_}@{born.timestamp():.3f}" if born else str(id_)
        run_type = RUN_TYPES.get(run_type, run_type)
        runs[id_] = RunRow(id_, key, dag_id, run_id, run_type, state, clears + 1, created_at, *times)
    return runs


def latest(reading: Reading, dag_ids: Collection[str], most: int, *conditions: Any) -> dict[str, list[Any]]:
    """Return each DAG's last runs that meet the conditions, oldest first.

    No index has them in that order. Looking among the recent ids first spares a busy DAG's long history.
    """

    def read(wanted: Collection[str], *bounds: Any) -> dict[str, list[Any]]:
        age = sa.func.row_number().over(partition_by=_run.dag_id, order_by=_run.id.desc()).label("age")
        query = sa.select(_run.id, _run.dag_id, _run.run_id, _run.state, _run.start_date, _run.end_date, age)
        found: dict[str, list[Any]] = {}
        for among in reading.among(_run.dag_id, wanted):
            aged = query.where(among, *conditions, *bounds).subquery()
            for row in reading.rows(sa.select(aged).where(aged.c.age <= most).order_by(aged.c.id)):
                found.setdefault(row.dag_id, []).append(row)
        return found

    [newest] = reading.values(sa.select(sa.func.max(_run.id))) if dag_ids else [None]
    recent = read(dag_ids, _run.id > newest - RECENT_IDS) if newest and newest > RECENT_IDS else {}
    return recent | read([dag_id for dag_id in dag_ids if len(recent.get(dag_id, ())) < most])


def last_successes(reading: Reading, dag_ids: Collection[str], before: datetime) -> dict[str, datetime]:
    query = sa.select(_run.dag_id, sa.func.max(_run.end_date)).group_by(_run.dag_id)
    query = query.where(_run.state == "success", _run.end_date < before)
    return dict(reading.rows_among(query, _run.dag_id, dag_ids))


def _deletions(reading: Reading) -> dict[tuple[str, str], list[datetime]]:
    """Return when runs were deleted. Before Airflow 3.2 nothing else separates two runs with one id."""
    times: dict[tuple[str, str], list[datetime]] = {}
    deleted = sa.and_(log.c.event.in_(_DELETIONS), log.c.dttm.is_not(None))
    query = sa.select(log.c.dag_id, log.c.run_id, log.c.dttm).where(deleted)
    for dag_id, run_id, at in reading.rows(query):
        times.setdefault((dag_id, run_id), []).append(at)
    return times
