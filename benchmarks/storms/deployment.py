"""What the storms share: the rules, the writing of Airflow's tables, and the measuring of memory."""

import json
import re
from pathlib import Path

import sqlalchemy as sa

from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.store import snapshots, tables
from benchmarks.commands import megabytes
from benchmarks.table import TableRow
from tests.support.airflow import VERSION
from tests.support.rows import Rows
from tests.support.stores import migrate

TARGET_MEMORY = 250e6
_INDEX = "region_index" if VERSION >= (3, 4) else "map_index"
_END_ITEMS = f"""
WITH ended AS (
  INSERT INTO task_instance (id, dag_id, run_id, task_id, {_INDEX}, try_number, max_tries, state, pool,
    pool_slots, queued_dttm, start_date, end_date, updated_at, duration)
  SELECT gen_random_uuid(), dag_id, :run_id, 'load', index, 1, 0, :state, 'default_pool', 1, at, at, at, at, 0
  FROM unnest(CAST(:dag_ids AS text[])) dag_id, generate_series(:first, :last) index,
    CAST(:at AS timestamptz) at
  RETURNING *
)
INSERT INTO log (dttm, event, dag_id, run_id, task_id, map_index, try_number)
SELECT end_date, event, dag_id, run_id, task_id, {_INDEX}, 1 FROM ended, unnest(ARRAY['running', state]) event
"""
_START_RUNS = """
INSERT INTO dag_run (dag_id, run_id, run_type, state,
  logical_date, run_after, queued_at, start_date, updated_at)
SELECT dag_id, :run_id, 'scheduled', 'running', at, at, at, at, at
FROM unnest(CAST(:dag_ids AS text[])) dag_id, CAST(:at AS timestamptz) at
"""
_END_RUNS = """
UPDATE dag_run SET state = :state, end_date = :at, updated_at = :at
WHERE run_id = :run_id AND dag_id = ANY (:dag_ids)
"""
_SERIALIZE = """
INSERT INTO serialized_dag (id, dag_id, data, dag_hash, dag_version_id, created_at, last_updated)
VALUES (gen_random_uuid(), :dag_id, :data, 'hash', gen_random_uuid(), :at, :at)
"""


def config(channels, others=()):
    """A DAG whose id starts with `core` is critical. The deadline turns the tracing of causes on.

    The `others` are receivers that get the warnings too.
    """
    core, receivers = {"dag_id": "core*"}, ["team", *others]
    rules = [
        {"name": "page", "when": "task_failed", "match": core, "severity": "critical"},
        {"name": "warn", "when": "task_failed", "exclude": core, "notify": receivers},
        {"name": "late", "when": "dag_late", "match": core, "after": "2h"},
    ]
    return {
        "receivers": dict.fromkeys(receivers, channels),
        "rules": [{"notify": "team"} | rule for rule in rules],
    }


def database(bench):
    """With Airflow's tables and Windsock's, all empty."""
    return bench.database("storms", lambda: migrate(bench.migrated_database()))


class Tables:
    """Writes what a scheduler and its hooks would. Every DAG has one task that runs, `load`."""

    def __init__(self, url):
        self._engine = sa.create_engine(url)
        self._rows = Rows(self._engine)

    def add_dags(self, dag_ids, at):
        with self._engine.begin() as db:
            self._rows.add_dags(db, dag_ids, at)

    def add_downstream(self, dag_id, count, at):
        names = [f"step_{number:05}" for number in range(count)]
        tasks = [{"task_id": "load", "downstream_task_ids": names}, *({"task_id": name} for name in names)]
        data = json.dumps({"dag": {"dag_id": dag_id, "tasks": tasks}})
        with self._engine.begin() as db:
            db.exec_driver_sql("SET LOCAL session_replication_role = replica")  # it has no version
            db.execute(sa.text(_SERIALIZE), {"dag_id": dag_id, "data": data, "at": at})

    def run(self, dag_ids, state, at, *, items=0, hooked=False):
        """Writes a whole run of each DAG, and returns its id. With `items`, the task is mapped."""
        run_id, dag_ids = f"scheduled__{at.isoformat()}", list(dag_ids)
        indexes = range(items) or [-1]
        values = {"dag_ids": dag_ids, "run_id": run_id, "state": state, "at": at}
        with self._engine.begin() as db:
            for statement in (_START_RUNS, _END_ITEMS, _END_RUNS):
                db.execute(sa.text(statement), values | {"first": indexes[0], "last": indexes[-1]})
            for dag_id in dag_ids if hooked else ():
                snapshots.add(db, snapshot(dag_id, run_id, -1, at).to_json(), at)
                snapshots.add(db, Snapshot(kind="dag", dag_id=dag_id, run_id=run_id, at=at).to_json(), at)
        return run_id

    def hand_over(self, sent, at):
        with self._engine.begin() as db:
            db.execute(tables.snapshots.insert(), [{"received_at": at, "body": it.to_json()} for it in sent])

    def value(self, query):
        with self._engine.connect() as db:
            return db.scalar(sa.text(query))

    def close(self):
        self._engine.dispose()


def snapshot(dag_id, run_id, index, at, error_type="ConnectionError"):
    error = {"error": f"{error_type}: the warehouse refused", "error_type": error_type, "cause": "exception"}
    return Snapshot(
        kind="task", dag_id=dag_id, run_id=run_id, task_id="load", map_index=index, at=at, **error
    )


def take_peak_memory(pid):
    """The most bytes that a process has had resident since the last call. Linux only."""
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(kilobytes) * 1024


def memory_row(peaks):
    worst = max(peaks, key=peaks.get)
    return TableRow(
        "the engine's memory in these storms, at most",
        f"{megabytes(peaks[worst])}, for {worst}; {megabytes(min(peaks.values()))} in the lightest",
        megabytes(TARGET_MEMORY),
        peaks[worst] <= TARGET_MEMORY,
    )
