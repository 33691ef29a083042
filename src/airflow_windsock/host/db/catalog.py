"""These queries list the DAGs that Airflow has."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import sqlalchemy as sa

from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import dag, dag_tag, import_error
from airflow_windsock.model.dags import Dag


class Listing(NamedTuple):
    dag_id: str
    active: bool
    broken: bool  # its file does not import
    parsed_at: datetime | None


class DagTasks(NamedTuple):
    """A DAG's task ids and its tasks' owners, each sorted."""

    ids: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()


_NO_TASKS = DagTasks()


def listings(reading: Reading) -> list[Listing]:
    """Return every DAG that Airflow has ever had."""
    # Not `dag.has_import_errors`, which stays set after the file is deleted.
    schema = reading.schema
    errors = reading.rows(sa.select(schema.bundle_of(import_error), import_error.c.filename))
    broken = {(bundle, archive_of(file)) for bundle, file in errors if file}
    columns = (schema.dag_is_active.label("active"), dag.c.last_parsed_time, schema.dag_file.label("file"))
    query = sa.select(dag.c.dag_id, schema.bundle_of(dag), *columns, dag.c.fileloc)

    def is_broken(bundle: str | None, *files: str | None) -> bool:
        return any((bundle, archive_of(file)) in broken for file in files if file)

    return [
        Listing(id_, bool(active), bool(broken) and is_broken(bundle, file, location), at)
        for id_, bundle, active, at, file, location in reading.rows(query)
    ]


def by_id(
    reading: Reading, dag_ids: Collection[str], tasks: Mapping[str, DagTasks] | None = None
) -> dict[str, Dag]:
    """Return these DAGs. Only those that are in `tasks` have any."""
    tags = defaultdict(list)
    for dag_id, name in reading.rows_among(sa.select(dag_tag), dag_tag.c.dag_id, dag_ids):
        tags[dag_id].append(intern(name))
    placement = reading.schema.bundle_of(dag), reading.schema.team_of(dag.c.bundle_name)
    query = sa.select(dag.c.dag_id, dag.c.owners, dag.c.is_paused, *placement)
    found = {}
    for id_, listed, paused, bundle, team in reading.rows_among(query, dag.c.dag_id, dag_ids):
        owners = split_owners(listed or "")
        task_ids, task_owners = tasks.get(id_, _NO_TASKS) if tasks else _NO_TASKS
        others = tuple(owner for owner in task_owners if owner not in owners)
        found[id_] = Dag(id_, owners, tuple(sorted(tags[id_])), task_ids, bool(paused), others, bundle, team)
    return found


@lru_cache(maxsize=1024)  # so that the tasks and DAGs of one owner share a value
def split_owners(listed: str) -> tuple[str, ...]:
    return tuple(sorted({owner.strip() for owner in listed.split(",")} - {""}))


def archive_of(file: str) -> str:
    """Return the zip that holds the file, or else the file itself. Airflow names either."""
    archive, inside, _ = file.partition(".zip/")
    return f"{archive}.zip" if inside else file
