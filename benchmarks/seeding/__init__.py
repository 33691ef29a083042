"""Writes the fleet into the tables of Airflow 3.3 or 3.4."""

import csv
import io
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from benchmarks.fleet import TASKS
from tests.support.airflow import VERSION

_HERE = Path(__file__).parent
_LARGE = ("task_instance", "log")


def add_dags(airflow, fleet):
    """Airflow serializes one model, and each of the fleet's DAGs is a copy of that."""
    shutil.copy(_HERE / "model.py", airflow.home / "dags")
    airflow.env["MODEL_TASKS"] = json.dumps([task.task_id for task in TASKS])
    airflow.cli("dags", "reserialize")
    with _seeding(airflow.database_url) as db:
        rows = ((dag.dag_id, dag.team, json.dumps(dag.tags), dag.cron, dag.hours) for dag in fleet.dags)
        _load(db, "dags (dag_id text, team text, tags jsonb, cron text, hours int)", rows)
        _run(db, "dags.sql", now=fleet.now, began_at=fleet.began_at)


def add_history(url, fleet, days):
    with _seeding(url) as db:
        with _indexed_afterwards(db):
            _add_runs(db, fleet.runs(days), fleet.now)
        _run(db, "schedules.sql")


def add_runs(url, runs, now):
    """As they stand at `now`: one that has not ended by then is running."""
    with _seeding(url) as db:
        _add_runs(db, runs, now)


def _add_runs(db, runs, now):
    steps = ((step, *task) for step, task in enumerate(TASKS))
    _load(db, "steps (step int, task_id text, operator text, pool text, queue text)", steps)
    _load(
        db,
        "runs (id int, dag_id text, team text, run_id text, run_type text, due_at timestamptz,"
        " pace interval, retried int, failed int)",
        (
            (r.id, r.dag.dag_id, r.dag.team, r.run_id, r.run_type, r.due_at, r.pace, r.retried, r.failed)
            for r in runs
        ),
    )
    _run(db, "runs.sql", now=now)
    _run(db, "working_set.sql" if VERSION >= (3, 4) else "history_table.sql")


@contextmanager
def _seeding(url):
    with sa.create_engine(url, poolclass=sa.pool.NullPool).begin() as db:
        db.exec_driver_sql("SET session_replication_role = replica")  # which skips the foreign keys' checks
        db.exec_driver_sql("SET work_mem = '512MB'; SET maintenance_work_mem = '512MB'; SET jit = off")
        yield db


@contextmanager
def _indexed_afterwards(db):
    """Several times as fast as keeping them up row by row."""
    query = f"SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN {_LARGE}"
    indexes = db.exec_driver_sql(f"{query} AND indexdef NOT LIKE 'CREATE UNIQUE%%'").all()
    for name, _ in indexes:
        db.exec_driver_sql(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        db.exec_driver_sql(definition)


def _load(db, table, rows):
    db.exec_driver_sql(f"CREATE TEMPORARY TABLE {table}")
    name, text = table.split()[0], io.StringIO()
    csv.writer(text).writerows(rows)
    text.seek(0)
    db.connection.cursor().copy_expert(f"COPY {name} FROM STDIN (FORMAT csv); ANALYZE {name}", text)


def _run(db, script, **parameters):
    db.exec_driver_sql((_HERE / script).read_text(), parameters)
