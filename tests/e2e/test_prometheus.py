"""A real Prometheus scrapes two API servers. The tests follow one another on one Airflow."""

import shutil
from datetime import datetime, timedelta, timezone

import pytest

from tests.support import exporter
from tests.support.airflow import AIRFLOW_3, DAGS, METRICS_TOKEN
from tests.support.processes import program, run
from tests.support.prometheus import RULES, Prometheus, dashboard_queries
from tests.support.rows import Rows
from tests.support.scrape import Scrape
from tests.support.waiting import wait_for

SERVERS = ("api-server", "api-server:2")
FAILURES = 'windsock_task_outcomes_total{dag_id="orders", task_id="load", state="failed", team="sales"}'
TIMED_RUNS = 'windsock_dag_run_duration_seconds_count{dag_id="orders"}'
LEGACY_JOBS = 'count by (job) ({dag_id="legacy_load"})'
RUNNING_FOR = timedelta(hours=26)


def configuration(**metrics):
    return {
        "receivers": {"team": {"console": {}}},
        "rules": [{"name": "failures", "when": "task_failed", "notify": "team"}],
        "metrics": {"token": METRICS_TOKEN, "tag_labels": ["team"], **metrics},
    }


@pytest.fixture(scope="module")
def airflow(make_airflow, tmp_path_factory):
    """On Airflow 3, with airflow-exporter still installed."""
    refresh = "dag_processor.refresh_interval" if AIRFLOW_3 else "scheduler.dag_dir_list_interval"
    options = {"config": configuration(airflow_exporter=True), "settings": {refresh: 1}}
    env = {"PYTHONPATH": str(exporter.install(tmp_path_factory.mktemp("exporter")))} if AIRFLOW_3 else {}
    with make_airflow(dags=["charted.py"], env=env, **options) as airflow:
        shutil.copy(DAGS / "removable.py", airflow.home / "dags" / "legacy_load.py")
        airflow.start(*SERVERS, "scheduler", "dag-processor")
        yield airflow


@pytest.fixture(scope="module")
def prometheus(airflow, tmp_path_factory):
    targets = [{"targets": [f"127.0.0.1:{airflow.ports[server]}" for server in SERVERS]}]
    ours = {"metrics_path": "/windsock/metrics", "authorization": {"credentials": METRICS_TOKEN}}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [
            {"job_name": "windsock", "static_configs": targets, **ours},
            {"job_name": "exporter", "static_configs": targets, "metrics_path": "/admin/metrics/"},
        ],
    }
    with Prometheus(tmp_path_factory.mktemp("prometheus"), config) as prometheus:
        yield prometheus


@pytest.fixture(scope="module")
def history(airflow, prometheus):
    """A success, a first failure, a deleted DAG file, and in a paused DAG a long run with a queued task."""
    airflow.wait_for_dag("idle")
    airflow.pause("idle")
    with airflow.engine.begin() as db:
        Rows(airflow.engine).start_run(db, "idle", "long", datetime.now(timezone.utc) - RUNNING_FOR)
    good, legacy = airflow.trigger("orders"), airflow.trigger("legacy_load")
    airflow.wait_for_run("orders", good, "success")
    airflow.wait_for_run("legacy_load", legacy, "success")
    own_id = ("id,", "gen_random_uuid(),") if AIRFLOW_3 else ("", "")
    airflow.sql(
        "INSERT INTO task_instance ({} dag_id, run_id, task_id, try_number, state, queued_dttm, pool,"
        " pool_slots) VALUES ({} 'idle', 'long', 'work', 1, 'queued', now(), 'default_pool', 3)".format(
            *own_id
        )
    )
    wait_for(lambda: prometheus.values(FAILURES) == [0, 0], "both replicas' zeros to be scraped", 60)
    wait_for(lambda: prometheus.values(TIMED_RUNS) == [1, 1], "a duration from which a rate can rise")
    wait_for(lambda: len(prometheus.values(LEGACY_JOBS)) == 2, "both jobs to have the DAG that will go")
    (airflow.home / "dags" / "legacy_load.py").unlink()
    airflow.wait_for_run("orders", airflow.trigger("orders", "bad", conf={"code": 1}), "failed")


def exported(airflow, path="/admin/metrics/"):
    return Scrape(airflow.http.get(path).raise_for_status().text)


def test_increase_sees_a_tasks_first_failure_on_both_replicas(prometheus, history):
    wait_for(lambda: prometheus.values(FAILURES) == [1, 1], "the failure to be scraped")

    assert [round(value) for value in prometheus.values(f"increase({FAILURES}[1h])")] == [1, 1]


def test_the_replicas_serve_the_same_counters(airflow, history):
    def agree():
        counters = ("windsock_task_outcomes", "windsock_dag_run_outcomes", "windsock_task_duration")
        first, second = (airflow.metrics(server).series(counters) for server in SERVERS)
        return first and first == second

    wait_for(agree, "two scrapes with no event between them")
    run([program("promtool"), "check", "metrics"], input=airflow.metrics().text)


def test_each_query_of_the_dashboard_returns_data_and_counts_replicas_once(prometheus, history):
    queries = dashboard_queries()

    def empty():
        # NaN, which is no data, is not even at least 0.
        return [name for name, query in queries.items() if not any(v >= 0 for v in prometheus.values(query))]

    def wrong():
        right = {"Open alerts A": [1], "Failed runs A": [1], "Active tasks A": [1], "Pool use A": [3 / 128]}
        return {name: found for name in right if (found := prometheus.values(queries[name])) != right[name]}

    try:  # for a few seconds, the last sample still has the tasks that have just ended
        wait_for(lambda: not (empty() or wrong()), "every panel to have its data", interval=0.5)
    except AssertionError:
        pytest.fail(f"empty: {empty()}, wrong: {wrong()}")


def test_the_rules_evaluate_and_find_nothing_wrong(prometheus, history):
    (group,) = prometheus.get("rules")["groups"]

    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert prometheus.values("ALERTS") == []


def test_the_exporters_series_are_served_at_its_path(airflow, history):
    def failed_tasks():
        return exported(airflow, "/admin/metrics").samples("airflow_task_status", status="failed")

    (sample,) = wait_for(failed_tasks, "the failure to be counted", interval=0.5)

    labels = {"team": 'say "hi"\\\n', "cost_unit": "7", "owner": "ops"}
    assert sample.labels == {"dag_id": "orders", "task_id": "load", "status": "failed", **labels}
    assert "windsock_" not in exported(airflow).text
    assert not airflow.http.get("/admin/metrics/").cookies


def test_a_removed_dags_series_go_from_prometheus(airflow, prometheus, history):
    # In one query, since a scrape that fails takes the series away too.
    up_without_it = f"up unless on (job) {LEGACY_JOBS}"
    wait_for(lambda: prometheus.values(up_without_it) == [1] * 4, "the series to go", 60, interval=0.5)

    assert airflow.sql("SELECT id FROM dag_run WHERE dag_id = 'legacy_load'")


def test_switched_off_the_path_is_let_go_and_the_exporter_says_the_same(airflow, history):
    def counted():
        scrape = exported(airflow)
        return scrape.total("airflow_dag_last_status", dag_id="orders", status="failed") and scrape

    def is_let_go():
        answer = airflow.http.get("/admin/metrics/")
        return "python_info" in answer.text if AIRFLOW_3 else answer.status_code == 404

    ours = wait_for(counted, "the last run to be counted", interval=0.5).series()
    duration = ("airflow_dag_run_duration", ("dag_id", "idle"))
    assert 26 * 3600 <= ours.pop(duration) < 27 * 3600

    airflow.write_config(configuration())
    wait_for(is_let_go, "the path to be let go")

    if AIRFLOW_3:
        theirs = exported(airflow).series("airflow_")
        assert 2 * 3600 <= theirs.pop(duration) < 3 * 3600  # it starts again every day
        assert ours == theirs
