"""What Windsock reads about a failure from the installed Airflow's tables and logs. No server runs."""

import json
import os
from datetime import datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from airflow_windsock.host import settings
from airflow_windsock.host.db import tables
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.reconciler.scanning import Reconciler
from airflow_windsock.reconciler.task_logs.client import Logs
from airflow_windsock.reconciler.task_logs.protocol import LogRequest
from tests.support.airflow import AIRFLOW_3, Airflow
from tests.support.rows import Rows
from tests.support.timeline import failed

NOW = datetime.now(timezone.utc) + timedelta(days=1)  # later than the DAGs' versions
NEXT_RUN = NOW + timedelta(hours=1)
RUNS = {
    "r1": {"load": "failed"},
    "r2": {"load": "success"},
    "r3": {"load": "skipped"},
    "r4": {"extract": "success", "load": "failed", "quiet": "failed", "mapped": "failed"},
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    with Airflow(home, f"sqlite:///{home / 'airflow.db'}", dags=["background.py"]) as airflow:
        airflow.cli("db", "migrate")
        airflow.cli("dags", "reserialize")
        database = sa.create_engine(airflow.database_url)
        rows = Rows(database)
        with database.begin() as db:
            for hours, (run_id, states) in enumerate(RUNS.items(), start=-len(RUNS)):
                rows.start_run(db, "etl", run_id, NOW + timedelta(hours=hours))
                rows.end_run(db, "etl", run_id, states, NOW + timedelta(hours=hours))
            db.execute(tables.dag.update().values(next_dagrun_create_after=NEXT_RUN))
            db.execute(sa.text("UPDATE dag_run SET log_template_id = (SELECT max(id) FROM log_template)"))
            if AIRFLOW_3:  # which keeps an id without its hyphens on SQLite
                db.execute(sa.text("UPDATE task_instance SET id = replace(id, '-', '')"))
        yield airflow


@pytest.fixture
def contexts(airflow, monkeypatch):
    monkeypatch.setattr(settings, "option", lambda section, key: None)
    reconciler = Reconciler(Metadata(airflow.database_url), lambda identities: set(), lambda: airflow.url)
    events = reconciler.scan(None, [], NOW - timedelta(days=1), NOW).events
    return {(event.run_id, event.task_id): event.context for event in events}


def test_a_failure_knows_how_the_runs_before_it_went(contexts):
    assert contexts["r4", "load"].recent == ("failed", "success", "skipped")
    assert contexts["r4", None].recent == ("failed", "success", "success")
    assert contexts["r1", "load"].recent == ()


def test_a_failure_knows_what_comes_next_and_what_waits(contexts):
    assert contexts["r4", "load"].next_run_at == NEXT_RUN
    assert contexts["r4", "load"].waiting_dags == contexts["r4", None].waiting_dags == ("report",)
    assert contexts["r4", "quiet"].waiting_dags == ()


def test_a_version_is_compared_only_with_a_success(contexts):
    assert contexts["r4", "load"].version_changed is False
    assert contexts["r1", "load"].version_changed is None


def test_a_dags_own_addresses_and_runbook_are_read(contexts):
    assert contexts["r4", "load"].emails == ("a@example.com", "b@example.com")
    assert contexts["r4", "mapped"].emails == ("c@example.com",)
    assert contexts["r4", "quiet"].emails == ()
    assert contexts["r4", None].runbook == "https://wiki.example.com/etl"


def test_a_log_that_hangs_or_is_huge_costs_no_other_its_reading(airflow, monkeypatch):
    def log_of(task_id):
        folder = airflow.home / "logs" / "dag_id=etl" / "run_id=r4" / f"task_id={task_id}"
        folder.mkdir(parents=True)
        return folder / "attempt=1.log"

    os.mkfifo(log_of("quiet"))
    with log_of("mapped").open("w") as huge:
        huge.truncate(4 * 2**30)
    at = "2026-03-01T10:00:00.000+00:00"
    record = {"timestamp": at, "event": "Process terminated by signal", "signal": -9, "logger": "task"}
    line = f"[{at}] {{local_task_job_runner.py:1}} INFO - Task exited with return code -9"
    log_of("load").write_text((json.dumps(record) if AIRFLOW_3 else line) + "\n")

    for name, value in airflow.environment().items():
        monkeypatch.setenv(name, value)
    logs = Logs(idle=0)
    tries = (failed(0, run_id="r4", task_id=task, cause="unknown") for task in ("quiet", "mapped", "load"))
    hung, huge, killed = (logs.ask(LogRequest(event, with_lines=True)) for event in tries)
    assert killed.result(timeout=120).explained.error == "killed by SIGKILL; no exception was captured"
    assert "longer than" in hung.result().fault
    assert huge.result().fault
