"""The example DAGs, as they are shipped, on a real Airflow."""

import json
from pathlib import Path

import pytest

from tests.support.airflow import AIRFLOW_3, PASSWORD
from tests.support.receivers import Receiver
from tests.support.waiting import wait_for

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "dags").glob("*.py"))


@pytest.fixture(scope="module")
def team():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def airflow(make_airflow, team):
    rules = [{"name": "failures", "when": "task_failed", "notify": "team"}]  # and no routes
    connection = json.dumps({"conn_type": "windsock", "login": "admin", "password": PASSWORD})
    with make_airflow(
        dags=EXAMPLES,
        config={"receivers": {"team": team.config}, "rules": rules},
        env={"AIRFLOW_CONN_WINDSOCK_DEFAULT": connection},
    ) as airflow:
        airflow.start()
        airflow.trigger("orders", "bad", conf={"rows": 3, "duplicates": 2})
        airflow.trigger("warehouse_upgrade", "upgrade")
        yield airflow


def ask(airflow, path, **query):
    response = airflow.http.get(f"/windsock/api/v1/{path}", params=query, headers=airflow.admin_headers)
    return response.raise_for_status().json()


def alerts(airflow):
    found = ask(airflow, "alerts", state="all")["alerts"]
    return sorted((each["labels"]["check"], each["severity"], each["gist"], each["reason"]) for each in found)


def returned(airflow, dag_id, run_id, task_id):
    path = f"/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/xcomEntries/return_value"
    return str(airflow.api("GET", path)["value"])


def test_checks_raise_alerts_that_are_told_and_their_tasks_succeed(airflow, team):
    assert airflow.wait_for_run("orders", "bad") == "success"
    post, _ = team.wait_until_told("row_count", timeout=60)
    wait_for(lambda: len(alerts(airflow)) == 2, "both alerts")
    airflow.trigger("revenue", "waits")

    assert alerts(airflow) == [
        ("row_count", "critical", "Only 3 orders came in.", None),
        ("unique_ids", "warning", "2 order ids occur twice.", None),
    ]
    assert all(each in str(post) for each in ("Only 3 orders came in.", "ana", f"{airflow.url}/dags/orders/"))
    assert returned(airflow, "orders", "bad", "count_rows") == "True"
    assert airflow.metrics().total("windsock_open_alerts", rule="windsock:check_critical") == 1


def test_a_silence_is_in_force_between_setup_and_teardown(airflow):
    assert airflow.wait_for_run("warehouse_upgrade", "upgrade") == "success"

    [silence] = ask(airflow, "silences", ended=True)["silences"]
    assert (silence["match"], silence["author"], silence["active"]) == (
        {"dag_id": ["load_*"]},
        "admin",
        False,
    )
    assert silence["comment"] in returned(airflow, "warehouse_upgrade", "upgrade", "upgrade")


def test_the_sensor_defers_until_the_checks_clear_their_alerts(airflow):
    airflow.wait_for_task("revenue", "waits", "orders_are_healthy", "deferred")
    table = airflow.engine.dialect.identifier_preparer.quote("trigger")
    [trigger] = airflow.sql(f"SELECT kwargs FROM {table}")
    airflow.trigger("orders", "good")

    assert airflow.wait_for_run("revenue", "waits") == "success"
    assert [reason for *_, reason in alerts(airflow)] == ["recovered", "recovered"]
    assert "windsock_default" in trigger.kwargs
    assert PASSWORD not in trigger.kwargs


def test_the_macros_and_the_extra_link_lead_to_the_task_and_cost_no_xcom(airflow):
    links = airflow.api("GET", "/dags/revenue/dagRuns/waits/taskInstances/publish/links")
    alerts_url = f"{airflow.url}/windsock/dags/revenue?task_id=publish"
    log, _, rest = returned(airflow, "revenue", "waits", "publish").partition(" Alerts: ")

    assert links.get("extra_links", links) == {"Windsock alerts": alerts_url}
    assert rest == alerts_url
    assert f"{airflow.url}/dags/revenue/" in log
    assert log.endswith(
        "/runs/waits/tasks/publish?try_number=1" if AIRFLOW_3 else "&task_id=publish&tab=logs"
    )
    assert {row.key for row in airflow.sql("SELECT xcom.key FROM xcom")} == {"return_value"}


def test_airflow_lists_the_provider_and_no_log_holds_the_password(airflow):
    providers = airflow.api("GET", "/providers")["providers"]
    logs = [
        *airflow.logs().values(),
        *(path.read_text() for path in airflow.home.glob("logs/dag_id=*/**/*.log")),
    ]

    assert "airflow-windsock" in [each["package_name"] for each in providers]
    assert any("Silence 1 is lifted" in log for log in logs)
    assert [log for log in logs if PASSWORD in log] == []
