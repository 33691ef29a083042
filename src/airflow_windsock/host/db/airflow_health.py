"""These queries read the health of Airflow itself: import errors, pauses, assets and heartbeats."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

import sqlalchemy as sa

from airflow_windsock.alerts.conditions.facts import Asset
from airflow_windsock.host.db import tables
from airflow_windsock.host.db.catalog import archive_of
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import dag, import_error, job, log

DEPARTED = timedelta(days=1)  # a DAG has left its file once parsing has not found it there for this long

_COMPONENTS = {"SchedulerJob": "scheduler", "TriggererJob": "triggerer", "DagProcessorJob": "dag-processor"}
_PAUSE_EVENTS = [
    "paused",
    "cli_dag_pause",
    "cli_dag_unpause",
    "drain_completed",  # by the scheduler, but a person asked for it
    *(f"{prefix}patch_dag" for prefix in ("", "api.", "ui.")),
]
_FRAME = re.compile(r'^\s+File "(.+)", line (\d+)', re.MULTILINE)
_UNINDENTED = re.compile(r"^\S", re.MULTILINE)


class ImportFailure(NamedTuple):
    error: str  # as Airflow stored it: not masked
    line: int | None


class FileOfDag(NamedTuple):
    dag_id: str
    file: str
    active: bool
    parsed_at: datetime | None


class Pause(NamedTuple):
    at: datetime
    allowed_failures: int


def import_failures(reading: Reading) -> dict[str, ImportFailure]:
    query = sa.select(import_error.c.filename, import_error.c.stacktrace).order_by(import_error.c.id)
    return {file: _failure(file, trace or "") for file, trace in reading.rows(query) if file}


def _failure(file: str, trace: str) -> ImportFailure:
    """Return a traceback's last exception, and the last line of the DAG file that it passed through."""
    frames = list(_FRAME.finditer(trace))
    own = [int(frame[2]) for frame in frames if PurePath(frame[1]).name == PurePath(file).name]
    exception = _UNINDENTED.search(trace, frames[-1].end()) if frames else None
    return ImportFailure(trace[exception.start() if exception else 0 :].strip(), own[-1] if own else None)


def files_of_dags(reading: Reading) -> list[FileOfDag]:
    """Return each DAG's file. A DAG in a zip appears twice: Airflow names the zip or the file in it."""
    schema = reading.schema
    file = sa.func.coalesce(schema.dag_file, dag.c.fileloc)
    query = sa.select(dag.c.dag_id, file, schema.dag_is_active.label("active"), dag.c.last_parsed_time)
    rows = reading.rows(query.where(file.is_not(None)))
    latest = {file: at for at, file in sorted((at, file) for _, file, _, at in rows if at)}
    return [
        FileOfDag(dag_id, name, bool(active), parsed_at)
        for dag_id, file, active, parsed_at in rows
        if active or not parsed_at or latest[file] - parsed_at < DEPARTED
        for name in {file, archive_of(file)}
    ]


def automatic_pauses(reading: Reading, paused: Collection[str]) -> dict[str, Pause]:
    """Return the DAGs among `paused` that the scheduler paused, and no person paused or resumed since."""
    limit = dag.c.max_consecutive_failed_dag_runs
    limits = reading.rows(sa.select(dag.c.dag_id, limit).where(limit > 0))
    allowed = {dag_id: failures for dag_id, failures in limits if dag_id in paused}
    entry = log.c
    query = sa.select(entry.id, entry.dag_id, entry.event, entry.owner, entry.dttm)
    query = query.where(entry.event.in_(_PAUSE_EVENTS)).order_by(entry.id)
    last = {row.dag_id: row for row in reading.rows_among(query, entry.dag_id, allowed)}
    automatic = [row for row in last.values() if (row.event, row.owner) == ("paused", "scheduler")]
    requests = _bulk_requests(reading, after=min(row.id for row in automatic)) if automatic else ()
    return {
        row.dag_id: Pause(row.dttm, allowed[row.dag_id])
        for row in automatic
        if not any(id_ > row.id and f'"dag_id": {json.dumps(row.dag_id)}' in body for id_, body in requests)
    }


def _bulk_requests(reading: Reading, after: int) -> Sequence[tuple[int, str]]:
    """Return the id and body of each request to pause or resume several DAGs. Only the body names them."""
    entry = log.c
    query = sa.select(entry.id, entry.extra).where(entry.event == "bulk_dags", entry.id > after)
    return reading.rows(query.where(entry.extra.is_not(None)))


def assets(reading: Reading) -> dict[str, Asset]:
    """Return the assets that some DAG still refers to, by name or, on Airflow 2, by URI."""
    if reading.schema.is_airflow_3:
        asset, updates, outlets = tables.asset, tables.asset_event, tables.task_outlet_asset_reference
        key = "asset_id"
        active = tables.asset_active.c
        name, in_use = asset.c.name, sa.exists().where(active.name == asset.c.name, active.uri == asset.c.uri)
    else:
        asset, updates, outlets = tables.dataset, tables.dataset_event, tables.task_outlet_dataset_reference
        key = "dataset_id"
        name, in_use = asset.c.uri, ~asset.c.is_orphaned
    producers = defaultdict(set)
    for id_, dag_id in reading.rows(sa.select(outlets.c[key], outlets.c.dag_id)):
        producers[id_].add(dag_id)
    updated_at = sa.select(sa.func.max(updates.c.timestamp)).where(updates.c[key] == asset.c.id)
    query = sa.select(asset.c.id, name, asset.c.created_at, updated_at.scalar_subquery()).where(in_use)
    return {
        name: Asset(created_at=created_at, updated_at=at, producers=tuple(sorted(producers[id_])))
        for id_, name, created_at, at in reading.rows(query)
    }


def heartbeats(reading: Reading) -> dict[str, datetime]:
    """Return the last heartbeat of each component that has ever run."""
    latest = sa.select(sa.func.max(job.c.latest_heartbeat))
    query = sa.select(*(latest.where(job.c.job_type == type_).scalar_subquery() for type_ in _COMPONENTS))
    return {name: at for name, at in zip(_COMPONENTS.values(), reading.rows(query)[0], strict=True) if at}


def essential_components(reading: Reading) -> tuple[str, ...]:
    """Return the components that every installation needs."""
    return ("scheduler", "dag-processor") if reading.schema.is_airflow_3 else ("scheduler",)
