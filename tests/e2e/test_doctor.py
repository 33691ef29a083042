"""`windsock doctor` on one Airflow, which is healthy, then has every fault, and is then rid of Windsock."""

import json
import shutil

import pytest
import sqlalchemy as sa

from tests.support.airflow import AIRFLOW_3, DAGS
from tests.support.uninstalling import drop_tables_as_documented
from tests.support.waiting import wait_for

CHECKS = (
    "plugin",
    "keys",
    "configuration",
    "engine",
    "encoding",
    "tables",
    "workers",
    "connections",
    "base_url",
    "listeners",
    "rules",
)
BASE_URL = "AIRFLOW__API__BASE_URL" if AIRFLOW_3 else "AIRFLOW__WEBSERVER__BASE_URL"


def configuration(conn_id="slack", glob="remov*"):
    return {
        "receivers": {"team": {"slack": {"conn_id": conn_id, "channel": "#data"}}},
        "rules": [{"name": "failures", "when": "task_failed", "match": {"dag_id": glob}, "notify": "team"}],
    }


@pytest.fixture(scope="module")
def airflow(make_airflow):
    refresh = "dag_processor.refresh_interval" if AIRFLOW_3 else "scheduler.dag_dir_list_interval"
    options = {
        "dags": ["removable.py"],
        "config": configuration(),
        "settings": {refresh: 1},
        "env": {"AIRFLOW_CONN_SLACK": '{"conn_type": "slack", "password": "xoxb-hunter2"}'},
    }
    with make_airflow(**options) as airflow:
        airflow.own_tables = sa.inspect(airflow.engine).get_table_names()
        airflow.start("api-server", "scheduler", "dag-processor")
        airflow.wait_for_dag("removable")
        wait_for(lambda: airflow.status()["healthy"], "an engine", 120)
        yield airflow


def doctor(airflow, *arguments, **env):
    usual = airflow.env
    airflow.env = usual | env
    result = airflow.windsock("doctor", *arguments)
    airflow.env = usual
    assert "hunter2" not in result.stdout + result.stderr
    return result


def complaints(result):
    """What is not well, by check."""
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["healthy"] else 1)
    unwell = (each for each in report["findings"] if each["result"] != "ok")
    return {each["check"]: f"{each['result']}: {each['text']} {each['mend']}" for each in unwell}


def test_a_healthy_install_passes_every_check(airflow):
    result = doctor(airflow)

    assert [line.split()[:2] for line in result.stdout.splitlines()[:-2]] == [["ok", each] for each in CHECKS]
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "0 faults, 0 warnings.")


def test_a_worker_learns_that_its_key_differs_and_that_its_plugin_does_not_load(airflow, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['airflow_windsock.plugin'] = None")
    env = {"AIRFLOW__WINDSOCK__INGEST_KEY": "hunter2", "PYTHONPATH": str(tmp_path)}

    found = complaints(doctor(airflow, "--worker", "--json", **env))

    assert found.keys() == {"plugin", "keys"}
    assert "fault: Airflow does not load the plugin" in found["plugin"]
    assert "The keys differ" in found["keys"]


def test_each_fault_of_a_running_install_is_named_with_its_way_out(airflow):
    shutil.copy(DAGS / "ends_from_trigger.py", airflow.home / "dags")
    airflow.write_config(configuration(conn_id="slak", glob="Remov*"))
    wait_for(lambda: airflow.sql("SELECT 1 FROM import_error"), "the import error", 90)
    env = {BASE_URL: "http://localhost:8080", "AIRFLOW__WINDSOCK__INGEST_URL": f"{airflow.url}/absent/ingest"}

    found = complaints(doctor(airflow, "--json", **env))

    assert found.keys() == {"keys", "workers", "connections", "base_url", "listeners", "rules"}
    assert "restarted since Windsock was installed" in found["keys"]
    assert "warning: The API server refused a snapshot signed with another key" in found["workers"]
    assert 'no Connection "slak"' in found["connections"]
    assert ("[api] base_url" if AIRFLOW_3 else "[webserver] base_url") in found["base_url"]
    assert "ends_from_trigger.py does not import" in found["listeners"]
    assert "listeners = False" in found["listeners"]
    assert 'fault: Rule "failures" matches no DAG' in found["rules"]


def test_a_dead_engine_and_a_broken_file_are_faults(airflow):
    airflow.kill(*airflow.components)
    airflow.write_config("rules: [")
    long_ago = json.dumps({"engine": "gone:1", "passed_at": "2020-01-01T00:00:00Z"})
    airflow.store_sql("UPDATE windsock_notes SET body = :body WHERE name = 'pulse'", body=long_ago)

    found = complaints(doctor(airflow, "--json"))

    assert "fault: No engine has finished a pass" in found["engine"]
    assert "windsock.yaml:" in found["configuration"]
    assert "cannot reach" in found["keys"]


def test_the_documented_uninstall_leaves_airflow_as_it_was(airflow):
    if airflow.engine.name != "sqlite":
        with airflow.engine.begin() as db:
            drop_tables_as_documented(db)
    for pattern in ("windsock.yaml", "windsock.db*", ".windsock-store"):
        for path in airflow.home.glob(pattern):
            path.unlink()
    airflow.cli("db", "check-migrations")

    assert sa.inspect(airflow.engine).get_table_names() == airflow.own_tables
    assert list(airflow.home.glob("*windsock*")) == []
