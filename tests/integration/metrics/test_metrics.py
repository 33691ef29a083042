import shutil
import subprocess

import pytest
from fastapi.testclient import TestClient

from airflow_windsock.installation import Installation
from airflow_windsock.web.app import create_app
from tests.support.rig import Rig, one_rule
from tests.support.scrape import Scrape, render
from tests.support.timeline import at, event, failed, succeeded


def scrape(rig):
    return Scrape(render(rig.store, rig.config, rig.now).decode())


@pytest.fixture
def busy(store):
    rig = Rig(store, one_rule())
    rig.tick(0, event("retry", 0, duration=10), failed(0, attempt=2, duration=45, error="secret words"))
    rig.tick(1, failed(1, run=0, kind="dag", duration=100_000), succeeded(1, dag_id='we"ird\n\\'))
    rig.tick(2)
    return rig


def test_outcomes_and_durations_are_counted(busy):
    metrics = scrape(busy)
    tasks = metrics.samples("windsock_task_outcomes_total", dag_id="etl", task_id="load")
    assert {sample.labels["state"]: sample.value for sample in tasks} == {"failed": 1, "retry": 1}
    assert metrics.total("windsock_dag_run_outcomes_total", dag_id="etl", state="failed") == 1
    buckets = metrics.samples("windsock_task_duration_seconds_bucket", dag_id="etl")
    assert [(bucket.labels["le"], bucket.value) for bucket in buckets[:3]] == [
        ("10.0", 1),
        ("30.0", 1),
        ("60.0", 2),
    ]
    assert metrics.total("windsock_task_duration_seconds_sum") == 55
    assert metrics.total("windsock_dag_run_duration_seconds_bucket", le="86400.0") == 0
    assert metrics.total("windsock_dag_run_duration_seconds_count") == 1
    assert "secret words" not in metrics.text


def test_a_known_task_has_a_failure_series_before_it_fails(busy):
    (sample,) = scrape(busy).samples(
        "windsock_task_outcomes_total", dag_id="a", task_id="load", state="failed"
    )
    assert sample.value == 0


def test_windsock_reports_on_itself(busy):
    busy.now = at(7)
    metrics = scrape(busy)
    assert metrics.total("windsock_open_alerts", rule="rule", severity="warning") == 1
    assert metrics.total("windsock_deliveries_total", receiver="team", channel="console", result="sent") == 1
    assert metrics.total("windsock_engine_last_pass_timestamp_seconds") == at(2).timestamp()
    assert metrics.total("windsock_reconciler_lag_seconds") == 300


def test_promtool_finds_no_fault(busy):
    promtool = shutil.which("promtool") or pytest.skip("promtool is not installed")
    check = subprocess.run(
        [promtool, "check", "metrics"], input=scrape(busy).text, capture_output=True, text=True
    )
    assert (check.returncode, check.stderr) == (0, "")


@pytest.mark.parametrize(
    ("access", "authorization", "status", "says"),
    [
        ("", "", 401, "metrics: {token: ...}"),
        ("metrics: {token: s3cret}", "", 401, "Authorization: Bearer"),
        ("metrics: {token: s3cret}", "Bearer s3cre", 401, "Authorization: Bearer"),
        ("metrics: {token: s3cret}", "Bearer s3cr\xe9t".encode("latin-1"), 401, "Authorization: Bearer"),
        ("metrics: {token: s3cret}", "bearer s3cret", 200, "windsock_open_alerts"),
        ("metrics: {public: true}", "", 200, "windsock_open_alerts"),
    ],
)
def test_the_route_needs_the_token_unless_it_is_public(tmp_path, access, authorization, status, says):
    config = tmp_path / "windsock.yaml"
    config.write_text(f"store: {{url: 'sqlite:///{tmp_path}/windsock.db'}}\n{access}")
    client = TestClient(create_app(Installation(config)))
    response = client.get("/metrics", headers={"Authorization": authorization})
    assert response.status_code == status
    assert says in response.text
