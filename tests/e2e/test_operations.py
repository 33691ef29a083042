"""`windsock run` through restarts, a new Fernet key and a new store. No Airflow server runs."""

import json
import os
import sys
from datetime import timedelta

import pytest
import yaml
from cryptography.fernet import Fernet

from airflow_windsock.base.clock import wall_clock
from tests.support.http import SERVER_ERROR
from tests.support.processes import ProcessTree
from tests.support.rows import Rows
from tests.support.slack import FakeSlack
from tests.support.waiting import wait_for


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def airflow(make_airflow, slack):
    config = {
        "receivers": {"team": {"slack": {"webhook_url": slack.webhook_url}}},
        "rules": [{"name": "failures", "when": "task_failed", "notify": "team"}],
        "heartbeat": {"url": f"{slack.url}/hunter2"},
    }
    settings = {"core.fernet_key": Fernet.generate_key().decode(), "logging.logging_level": "DEBUG"}
    with make_airflow(config=config, settings=settings) as airflow:
        yield airflow


def restart_until_it_says(airflow, text):
    if airflow.components:
        airflow.stop("windsock")
    before = len(airflow.logs().get("windsock", ""))
    airflow.start("windsock")
    engine = airflow.components["windsock"]
    engine.wait_until(lambda: text in engine.output()[before:], repr(text), 60)


def fail(airflow, dag_id):
    rows, now = Rows(airflow.engine), wall_clock()
    with airflow.engine.begin() as db:
        rows.add_dags(db, [dag_id], now)
        rows.start_run(db, dag_id, "run", now - timedelta(seconds=1))
        rows.end_run(db, dag_id, "run", {"load": "failed"}, now)


def test_the_last_good_rules_outlive_a_broken_file_and_wait_for_their_fernet_key(airflow, slack):
    good, old_key = (airflow.home / "windsock.yaml").read_text(), airflow.settings["core.fernet_key"]
    slack.fail_next(SERVER_ERROR)
    restart_until_it_says(airflow, "heartbeat.url answered 500")
    stored = json.dumps([row.body for row in airflow.store_sql("SELECT body FROM windsock_notes")])

    airflow.write_config("rules: [")
    for key in (Fernet.generate_key().decode(), ""):
        airflow.settings["core.fernet_key"] = key
        restart_until_it_says(airflow, "encrypted with another [core] fernet_key")
    fail(airflow, "etl")

    airflow.settings["core.fernet_key"] = f"{Fernet.generate_key().decode()},{old_key}"
    restart_until_it_says(airflow, "The last good rules run.")
    [post] = slack.wait_for_posts(1)
    assert "etl.load failed" in post.text
    for secret in ("hunter2", slack.webhook_path):
        assert secret in good
        assert secret not in stored + airflow.logs()["windsock"]


def test_a_store_that_cannot_be_used_is_logged_without_its_password(airflow):
    airflow.write_config({"store": {"url": "postgresql+psycopg2://user:my@hunter2@127.0.0.1/db"}})
    restart_until_it_says(airflow, "write it as %40")
    status = airflow.windsock("status")

    assert (status.returncode, "store.url" in status.stderr) == (1, True)
    assert "hunter2" not in airflow.logs()["windsock"] + status.stdout + status.stderr


def test_a_new_store_does_not_notify_again_what_failed_since_airflow_started(airflow, slack):
    long_ago, rows = wall_clock() - timedelta(days=2), Rows(airflow.engine)
    with airflow.engine.begin() as db:
        rows.add_dags(db, ["old", "new"], wall_clock())
        rows.start_run(db, "old", "run", long_ago)
        rows.end_run(db, "old", "run", {"load": "failed"}, long_ago + timedelta(days=1))
    command = [sys.executable, "-m", "airflow_windsock.engine", "--parent", str(os.getpid())]
    command += ["--started", str(long_ago.timestamp())]
    engine = ProcessTree(command, airflow.home / "output" / "engine.log", airflow.environment())
    airflow.components["engine"] = engine
    slack.wait_for_posts(1, 60)

    config = (airflow.home / "windsock.yaml").read_text()
    airflow.write_config(f"{config}store: {{url: 'sqlite:///{airflow.home}/moved.db'}}")
    engine.wait_until(lambda: "moved.db" in engine.output(), "the move")
    with airflow.engine.begin() as db:
        rows.start_run(db, "new", "run", wall_clock())
        rows.end_run(db, "new", "run", {"load": "failed"}, wall_clock())

    titles = [post.text.partition("\n")[0] for post in slack.wait_for_posts(2)]
    assert ["old.load" in titles[0], "new.load" in titles[1]] == [True, True]


def test_tables_that_windsock_does_not_know_are_notified_and_so_is_what_failed_meanwhile(airflow, slack):
    config = yaml.safe_load((airflow.home / "windsock.yaml").read_text())
    # Time for two passes: the first meets a failing query, and only the second looks at the tables again.
    airflow.write_config(config | {"self_alert": {"after": "8s"}})
    restart_until_it_says(airflow, "now the active one")
    # Until it has worked steadily, an outage would date from the engine's start.
    steady = "SELECT name FROM windsock_notes WHERE name = 'outage' AND body = 'null'"
    wait_for(lambda: airflow.store_sql(steady), "the engine to work steadily", 60)

    rows, now = Rows(airflow.engine), wall_clock()
    with airflow.engine.begin() as db:  # one transaction, so that the failure cannot be read first
        rows.add_dags(db, ["etl"], now)
        rows.start_run(db, "etl", "run", now - timedelta(seconds=1))
        rows.end_run(db, "etl", "run", {"load": "failed"}, now)
        db.exec_driver_sql("ALTER TABLE task_instance RENAME COLUMN try_number TO attempt")
    [post] = slack.wait_for_posts(1, 60)
    status, check, doctor = (airflow.windsock(command, "--json") for command in ("status", "check", "doctor"))

    [sentence] = json.loads(check.stdout)["warnings"]
    assert sentence.startswith("Airflow's database has no column task_instance.try_number")
    assert sentence in post.text
    findings = {each["check"]: each for each in json.loads(doctor.stdout)["findings"]}
    assert (findings["tables"]["text"], findings["rules"]["result"]) == (sentence, "skipped")
    assert (status.returncode, check.returncode, doctor.returncode) == (1, 0, 1)

    with airflow.engine.begin() as db:
        db.exec_driver_sql("ALTER TABLE task_instance RENAME COLUMN attempt TO try_number")
    titles = sorted(post.text.partition("\n")[0].partition(":")[0] for post in slack.wait_for_posts(3, 60))
    assert titles == ["Windsock is not working", "Windsock is working again", "etl.load failed"]
