"""CeleryExecutor on Redis, with two schedulers, two API servers and a worker that has a home of its own."""

import pytest

from tests.support.airflow import AIRFLOW_3
from tests.support.pagerduty import FakePagerDuty
from tests.support.receivers import FakeReceiver
from tests.support.redis import redis_server
from tests.support.waiting import wait_for

SCHEDULERS = ("scheduler", "scheduler:2")
API_SERVERS = ("api-server", "api-server:2")


@pytest.fixture(scope="module")
def team():
    with FakeReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def pager():
    with FakePagerDuty() as pager:
        yield pager


@pytest.fixture(scope="module")
def celery(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield {
            "core.executor": "CeleryExecutor",
            "celery.broker_url": f"{url}/0",
            "celery.result_backend": f"{url}/1",
            "celery.worker_concurrency": 1,
            "celery.sync_parallelism": 1,
        }


@pytest.fixture(scope="module")
def airflow(make_airflow, celery, team, pager):
    rule = {"name": "task-failures", "when": "task_failed", "notify": "team"}
    config = {"receivers": {"team": team.config | {"pagerduty": pager.config}}, "rules": [rule]}
    with make_airflow(dags=["cluster.py"], config=config, settings=celery) as airflow:
        # The schedulers come first, so that the active engine is one of theirs.
        airflow.start(*SCHEDULERS, "dag-processor")
        wait_for(lambda: active_engine(airflow), "an engine to take the lease", timeout=60)
        airflow.start(*API_SERVERS)
        yield airflow


@pytest.fixture(scope="module")
def worker(make_airflow, airflow):
    """It has no windsock.yaml, and on Airflow 3 no database. It talks to the second API server."""
    second = f"http://127.0.0.1:{airflow.ports['api-server:2']}"
    if AIRFLOW_3:
        own = {"database.sql_alchemy_conn": None, "core.execution_api_server_url": f"{second}/execution/"}
    else:
        own = {"webserver.base_url": second}
    with make_airflow(database_url=None, dags=["cluster.py"], settings=airflow.settings | own) as worker:
        worker.start("worker")
        yield worker


def active_engine(airflow):
    """The process id of the engine that holds the lease."""
    engine = airflow.status().get("engine")
    return engine and engine["pid"]


def test_each_failure_is_notified_once_though_the_active_engine_is_lost(airflow, worker, team, pager):
    airflow.wait_for_run("orders_etl", airflow.trigger("orders_etl"), "failed")
    team.wait_until_notified("orders_etl")
    # A crash between sending and recording is the one thing that may repeat a message.
    pending = "SELECT id FROM windsock_outbox WHERE status = 'pending'"
    wait_for(lambda: not airflow.store_sql(pending), "the messages to be recorded as sent")

    engine = active_engine(airflow)
    [host] = [name for name in SCHEDULERS if engine in (p.pid for p in airflow.components[name].members())]
    airflow.kill(host)

    airflow.wait_for_run("billing_sync", airflow.trigger("billing_sync"), "failed")
    team.wait_until_notified("billing_sync")
    wait_for(lambda: not airflow.store_sql(pending), "the outbox to empty")

    for dag_id in ("orders_etl", "billing_sync"):
        assert team.counts(dag_id) == (1, 1)
        for message in team.wait_until_notified(dag_id):
            assert f"RuntimeError: failed in {worker.home.name}" in message.text
    assert pager.actions == ["trigger", "trigger"]
    assert [each.summary.partition(".")[0] for each in pager.incidents] == ["orders_etl", "billing_sync"]

    def failures(server):
        return airflow.metrics(server).total("windsock_task_outcomes_total", state="failed")

    wait_for(lambda: [failures(server) for server in API_SERVERS] == [2, 2], "both servers to count 2")
