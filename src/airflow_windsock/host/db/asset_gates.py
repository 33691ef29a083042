"""These queries find when a DAG got the assets it needs beside its timetable (`AssetAndTimeSchedule`)."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_windsock.base.clock import NEVER
from airflow_windsock.host.db import tables
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import asset, asset_alias, asset_alias_asset, dag, dag_run


class _Update(NamedTuple):
    """An asset's first update that the DAG has not used yet."""

    at: datetime
    name: str
    uri: str
    alias: str | None


def ready_times(reading: Reading, dag_ids: Collection[str]) -> dict[str, datetime]:
    """Return since when each DAG has had the assets for its next run, or `NEVER` while it waits."""
    updates = _unused_updates(reading, dag_ids)
    query = sa.select(dag.c.dag_id, dag.c.asset_expression)
    rows = reading.rows_among(query, dag.c.dag_id, dag_ids)
    ready = {dag_id: _met_at(expression, updates.get(dag_id, ())) for dag_id, expression in rows}
    return ready | _queued_runs(reading, dag_ids)  # a queued run has used its updates, but has not started


def _met_at(expression: Mapping[str, Any] | None, updates: Sequence[_Update]) -> datetime:
    match expression:
        case {"all": parts}:
            return max((_met_at(part, updates) for part in parts), default=NEVER)
        case {"any": parts}:
            return min((_met_at(part, updates) for part in parts), default=NEVER)
        case {"alias": {"name": alias}}:
            times = [each.at for each in updates if each.alias == alias]
        case {"asset": {"name": name}} | {"asset_ref": {"name": name}}:
            times = [each.at for each in updates if each.name == name]
        case {"asset_ref": {"uri": uri}}:
            times = [each.at for each in updates if each.uri == uri]
        case _:
            times = []
    return min(times, default=NEVER)


def _unused_updates(reading: Reading, dag_ids: Collection[str]) -> dict[str, list[_Update]]:
    queue, used = tables.asset_dag_run_queue, tables.dagrun_asset_event.c
    # Airflow may leave an update in the queue for a while after a run has used it.
    is_used = sa.exists().where(
        used.event_id == queue.c.asset_event_id,
        used.dag_run_id == dag_run.c.id,
        dag_run.c.dag_id == queue.c.target_dag_id,
    )
    names = (asset.c.name, asset.c.uri, asset_alias.c.name)
    query = (
        sa.select(queue.c.target_dag_id, sa.func.min(queue.c.created_at), *names)
        .select_from(
            queue.join(asset, asset.c.id == queue.c.asset_id)
            .outerjoin(asset_alias_asset, asset_alias_asset.c.asset_id == asset.c.id)
            .outerjoin(asset_alias, asset_alias.c.id == asset_alias_asset.c.alias_id)
        )
        .where(~is_used)
        .group_by(queue.c.target_dag_id, *names)
    )
    found = defaultdict(list)
    for dag_id, *update in reading.rows_among(query, queue.c.target_dag_id, dag_ids):
        found[dag_id].append(_Update(*update))
    return found


def _queued_runs(reading: Reading, dag_ids: Collection[str]) -> dict[str, datetime]:
    run = dag_run.c
    query = (
        sa.select(run.dag_id, sa.func.min(run.queued_at))
        .where(run.state == "queued", run.run_type == "scheduled", run.clear_number == 0)
        .group_by(run.dag_id)
    )
    return {dag_id: at for dag_id, at in reading.rows_among(query, run.dag_id, dag_ids) if at}
