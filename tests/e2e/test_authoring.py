"""The example DAGs, as they are shipped, on a real Airflow."""

import json
from pathlib import Path

import pytest

from tests.support.airflow import AIRFLOW_3, PASSWORD, VERSION
from tests.support.pagerduty import FakePagerDuty
from tests.support.receivers import FakeReceiver
from tests.support.waiting import wait_for

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "dags").glob("*.py"))


def config(receiver, channels):
    rules = [{"name": "failures", "when": "task_failed", "notify": receiver}]  # and no routes
    return {"receivers": {receiver: channels}, "rules": rules}


@pytest.fixture(scope="module")
def team():
    with FakeReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def airflow(make_airflow, team):
    connection = json.dumps({"conn_type": "windsock", "login": "admin", "password": PASSWORD})
    with make_airflow(
        dags=EXAMPLES,
        config=config("team", team.config),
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


def test_checks_raise_alerts_that_are_notified_and_their_tasks_succeed(airflow, team):
    assert airflow.wait_for_run("orders", "bad") == "success"
    post, _ = team.wait_until_notified("row_count", timeout=60)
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
    xcom = "xcom_v2" if VERSION >= (3, 4) else "xcom"
    assert {row.key for row in airflow.sql(f"SELECT x.key FROM {xcom} AS x")} == {"return_value"}


def test_airflow_lists_the_provider_and_no_log_holds_the_password(airflow):
    providers = airflow.api("GET", "/providers")["providers"]
    logs = [
        *airflow.logs().values(),
        *(path.read_text() for path in airflow.home.glob("logs/dag_id=*/**/*.log")),
    ]

    assert "airflow-windsock" in [each["package_name"] for each in providers]
    assert any("Silence 1 has ended" in log for log in logs)
    assert [log for log in logs if PASSWORD in log] == []


def test_open_alerts_follow_an_edit_and_a_check_that_passes_ends_its_silence(airflow, team):
    def active_silences():
        return [each for each in ask(airflow, "silences")["silences"] if each["active"]]

    def paged():
        return sorted(incident.summary.split()[1] for incident in pager.incidents)

    matchers = ("dag_id=orders", "check=row_count")
    added = airflow.windsock("silence", "add", *matchers, "--until-success", "--comment", "known")
    assert added.returncode == 0, added.stderr
    airflow.trigger("orders", "bad_again", conf={"rows": 3, "duplicates": 2})
    wait_for(lambda: len(ask(airflow, "alerts")["alerts"]) == 2, "both alerts to open again", 60)

    with FakePagerDuty() as pager:
        airflow.write_config(config("on-call", {"pagerduty": pager.config}))
        wait_for(paged, "the new receiver to hear of what is open")
        assert (paged(), len(active_silences())) == (["unique_ids"], 1)

        airflow.trigger("orders", "good_again")
        wait_for(lambda: not active_silences(), "the silence to end", 60)
        airflow.trigger("orders", "too_few", conf={"rows": 3})
        wait_for(lambda: paged() == ["row_count", "unique_ids"], "the check's next failure", 60)

        airflow.stop("scheduler")
        airflow.stop("api-server")
        airflow.write_config(config("team", team.config))
        airflow.start("api-server")
        [alert] = ask(airflow, "alerts")["alerts"]
        assert airflow.windsock("close", str(alert["id"])).returncode == 0
        wait_for(lambda: pager.incidents[-1].status == "resolved", "the removed pager's closing", 60)
