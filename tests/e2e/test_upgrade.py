"""Airflow goes from 3.3 to 3.4 under open alerts and pending retries. Nothing is lost, or notified again.

Two Windsocks watch the one Airflow, each with a store and a receiver of its own. One runs inside Airflow's
components, and is upgraded with them. The other sees nothing from before the migration until 3.4 has run for
a while, like a release that cannot read the new tables. The tests follow one another.
"""

import json
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import sqlalchemy as sa

from airflow_windsock.store.events import CODEC
from tests.support.airflow import VERSION, Airflow
from tests.support.environments import programs_of
from tests.support.waiting import wait_for
from tests.support.webhook import WebhookServer

pytestmark = pytest.mark.skipif(
    VERSION != (3, 3) or sys.version_info < (3, 11),
    reason="the upgrade starts from Airflow 3.3, on a Python that 3.4 supports",
)

COMPONENTS = ("api-server", "scheduler", "dag-processor")
RETRYING = ("retry_fails", "retry_succeeds")
RULES = [
    {"name": "failures", "when": "task_failed"},
    {"name": "retries", "when": "task_retried"},
    {"name": "stuck", "when": "task_stuck", "for": "1s", "match": {"dag_id": "pooled"}},
]
# Every try that fails, as its DAG, run, map index, number and state.
FAILED_ON_3_3 = [
    ("broken", "old", -1, 1, "failed"),
    ("last_before", "old", -1, 1, "failed"),
    ("mapped", "old", 1, 1, "failed"),
    ("marked", "old", -1, 1, "failed"),
    ("marked", "old", -1, 1, "retry"),
    ("retry_fails", "old", -1, 1, "retry"),
    ("retry_succeeds", "old", -1, 1, "retry"),
]
FAILED_ON_3_4 = [
    ("broken", "new", -1, 1, "failed"),
    ("first_after", "new", -1, 1, "failed"),
    ("retry_fails", "old", -1, 2, "failed"),
]
# The number of events in each alert, by rule and DAG.
ALERTS = {
    ("failures", "broken"): 2,
    ("failures", "first_after"): 1,
    ("failures", "last_before"): 1,
    ("failures", "mapped"): 1,
    ("failures", "marked"): 1,
    ("failures", "retry_fails"): 1,
    ("retries", "marked"): 1,
    ("retries", "retry_fails"): 1,
    ("retries", "retry_succeeds"): 1,
    ("stuck", "pooled"): 1,
}
OPEN_ON_3_3 = sorted(ALERTS.keys() - {("failures", "first_after"), ("failures", "retry_fails")})
RECOVERED = [
    ("failures", "broken"),
    ("failures", "mapped"),
    ("failures", "marked"),
    ("retries", "marked"),
    ("retries", "retry_succeeds"),
    ("stuck", "pooled"),
]


@dataclass
class Windsock:
    host: Airflow  # whose home has its configuration
    receiver: WebhookServer
    store_url: str

    def sql(self, query):
        with sa.create_engine(self.store_url, poolclass=sa.pool.NullPool).connect() as store:
            return store.execute(sa.text(query)).all()

    def events(self):
        return [CODEC.load(row.body) for row in self.sql("SELECT body FROM windsock_events")]

    def failures(self):
        failed = (each for each in self.events() if each.kind == "task" and each.is_failure)
        return sorted((each.dag_id, each.run_id, each.map_index, each.attempt, each.state) for each in failed)

    def alerts(self, column):
        rows = self.sql(f"SELECT rule, labels, {column} AS value FROM windsock_alerts")
        return sorted(((row.rule, json.loads(row.labels)["dag_id"]), row.value) for row in rows)

    def sent(self, kind):
        """The rule and DAG of each such message."""
        alerts = (each["data"]["alert"] for each in self.receiver.events if each["data"]["kind"] == kind)
        return sorted((alert["rule"], alert["labels"]["dag_id"]) for alert in alerts)

    def catch_up(self):
        """Wait until the engine has read Airflow's tables as they are now, and has sent its messages."""
        query = "SELECT dag_id, run_id, clear_number FROM dag_run WHERE state IN ('success', 'failed')"
        ended = {(run.dag_id, run.run_id, run.clear_number + 1) for run in self.host.sql(query)}
        passes = set()

        def has_caught_up():
            engine = self.host.status()["engine"]
            counted = {
                (each.dag_id, each.run_id, each.attempt) for each in self.events() if each.kind == "dag"
            }
            if ended <= counted and not engine["fault"]:
                passes.add(engine["passed_at"])
            unsent = self.sql("SELECT id FROM windsock_outbox WHERE status = 'pending'")
            return len(passes) > 1 and not unsent

        wait_for(has_caught_up, "the engine to catch up", timeout=90, interval=0.5)


def configuration(receiver):
    # Critical, so that no opening is folded into a digest.
    rules = [rule | {"notify": "team", "severity": "critical", "settle": "0s"} for rule in RULES]
    return {"receivers": {"team": {"webhook": receiver.config}}, "rules": rules}


@pytest.fixture(scope="module")
def airflow(make_airflow):
    with make_airflow(dags=["upgrade.py"]) as airflow:
        airflow.sql("INSERT INTO slot_pool (pool, slots, include_deferred) VALUES ('shut', 0, false)")
        yield airflow


@pytest.fixture(scope="module")
def inside(airflow):
    """The Windsock that is upgraded with Airflow, on the default store."""
    is_sqlite = airflow.engine.name == "sqlite"
    with WebhookServer() as receiver:
        airflow.write_config(configuration(receiver))
        yield Windsock(airflow, receiver, sqlite_store(airflow) if is_sqlite else airflow.database_url)


@pytest.fixture(scope="module")
def later(make_airflow, airflow):
    """The Windsock that is upgraded later."""
    with separate_windsock(make_airflow, airflow) as windsock:
        yield windsock


@pytest.fixture(params=["inside", "later"])
def windsock(request):
    return request.getfixturevalue(request.param)


@contextmanager
def separate_windsock(make_airflow, airflow):
    options = {
        "database_url": airflow.database_url,
        "settings": {"logging.base_log_folder": airflow.home / "logs"},
    }
    with WebhookServer() as receiver, make_airflow(**options) as host:
        host.bin = airflow.bin
        host.write_config(configuration(receiver) | {"store": {"url": sqlite_store(host)}})
        yield Windsock(host, receiver, sqlite_store(host))


def sqlite_store(host):
    return f"sqlite:///{host.home / 'windsock.db'}"


def current_tries(airflow, dag_id):
    query = "SELECT try_number, state FROM task_instance WHERE dag_id = :dag_id AND working_set IS TRUE"
    return [tuple(row) for row in airflow.sql(query, dag_id=dag_id)]


@pytest.fixture(scope="module")
def ran_on_3_3(airflow, inside, later):
    airflow.start(*COMPONENTS)
    later.host.start("windsock")
    for each in (inside, later):
        wait_for(lambda host=each.host: host.status()["healthy"], "the engine's first pass", timeout=90)
    for dag_id in (*RETRYING, "broken", "marked", "mapped", "pooled"):
        airflow.trigger(dag_id, "old")

    for dag_id in RETRYING:
        airflow.wait_for_task(dag_id, "old", "work", "running")
        airflow.pause(dag_id)
    (airflow.home / "paused").touch()
    for dag_id in (*RETRYING, "marked"):
        airflow.wait_for_task(dag_id, "old", "work", "up_for_retry")
    airflow.mark_task("marked", "old", "work", "failed")
    for dag_id in ("broken", "marked", "mapped"):
        airflow.wait_for_run(dag_id, "old", "failed")
    for each in (inside, later):
        wait_for(
            lambda each=each: ("stuck", "pooled") in each.sent("opened"), "the stuck task to be notified"
        )
        each.catch_up()

    later.host.stop("windsock")
    airflow.wait_for_run("last_before", airflow.trigger("last_before", "old"), "failed")
    inside.catch_up()


@pytest.fixture(scope="module")
def migrated(request, airflow, inside, later, ran_on_3_3):
    airflow.bin = later.host.bin = programs_of("3.4", request.config.getoption("--database"))
    for component in reversed(COMPONENTS):
        airflow.stop(component)
    airflow.migrate()
    airflow.start(*COMPONENTS)
    inside.catch_up()


@pytest.fixture(scope="module")
def ran_on_3_4(airflow, inside, later, migrated):
    for dag_id in RETRYING:
        airflow.pause(dag_id, False)
    for dag_id in ("broken", "first_after"):
        airflow.wait_for_run(dag_id, airflow.trigger(dag_id, "new"), "failed")
    airflow.wait_for_run("retry_fails", "old", "failed")
    airflow.wait_for_run("retry_succeeds", "old", "success")

    later.host.start("windsock")
    for each in (inside, later):
        each.catch_up()


@pytest.fixture(scope="module")
def repaired(airflow, inside, later, ran_on_3_4):
    (airflow.home / "repaired").touch()
    airflow.sql("UPDATE slot_pool SET slots = 1 WHERE pool = 'shut'")
    airflow.clear("marked", "old")
    airflow.clear("mapped", "old")
    airflow.trigger("broken", "newest")
    for run in (("marked", "old"), ("mapped", "old"), ("pooled", "old"), ("broken", "newest")):
        airflow.wait_for_run(*run, "success")
    for each in (inside, later):
        wait_for(lambda each=each: ("stuck", "pooled") in each.sent("recovered"), "the stuck task to recover")
        each.catch_up()


def test_before_the_upgrade_every_failure_has_an_open_alert(inside, ran_on_3_3):
    assert inside.failures() == FAILED_ON_3_3
    assert inside.alerts("reason") == [(alert, None) for alert in OPEN_ON_3_3]
    assert inside.sent("opened") == OPEN_ON_3_3


def test_the_migration_renumbers_tries_and_none_of_them_is_new(airflow, inside, migrated):
    assert [current_tries(airflow, dag_id) for dag_id in RETRYING] == [[(2, "up_for_retry")]] * 2
    assert current_tries(airflow, "marked") == [(2, "failed")]

    assert inside.failures() == FAILED_ON_3_3
    assert inside.alerts("reason") == [(alert, None) for alert in OPEN_ON_3_3]
    assert len(inside.receiver.events) == len(OPEN_ON_3_3)


def test_each_failure_on_either_side_is_counted_once_and_each_alert_is_notified_once(windsock, ran_on_3_4):
    assert windsock.failures() == sorted(FAILED_ON_3_3 + FAILED_ON_3_4)
    assert windsock.alerts("event_count") == sorted(ALERTS.items())
    assert windsock.sent("opened") == sorted(ALERTS)


def test_a_failure_from_before_the_migration_gets_its_error_from_the_log(later, ran_on_3_4):
    errors = {
        each.error for each in later.events() if each.dag_id == "last_before" and each.state == "failed"
    }

    assert errors == {"ConnectionError: the warehouse refused"}


def test_alerts_from_before_the_upgrade_recover_and_clearing_old_runs_repeats_nothing(windsock, repaired):
    assert windsock.sent("recovered") == RECOVERED
    assert windsock.sent("opened") == sorted(ALERTS)
    assert windsock.failures() == sorted(FAILED_ON_3_3 + FAILED_ON_3_4)


def test_the_counters_go_on_through_the_upgrade(airflow, repaired):
    metrics = airflow.metrics()
    counted = {
        state: metrics.total("windsock_task_outcomes_total", state=state) for state in ("failed", "retry")
    }

    assert counted == Counter(state for *_, state in FAILED_ON_3_3 + FAILED_ON_3_4)


def test_backtest_and_import_history_find_the_same_failures_in_the_migrated_tables(
    make_airflow, airflow, repaired
):
    def without_numbers(failures):  # the marked try has another now
        return sorted((dag_id, run_id, index, state) for dag_id, run_id, index, _, state in failures)

    with separate_windsock(make_airflow, airflow) as new:
        backtest = new.host.windsock("backtest", "--since", "1d", "--json")
        imported = new.host.windsock("import-history")

        assert (backtest.returncode, imported.returncode) == (0, 0), backtest.stderr + imported.stderr
        assert without_numbers(new.failures()) == without_numbers(FAILED_ON_3_3 + FAILED_ON_3_4)
    steps = map(json.loads, backtest.stdout.splitlines())
    opened = [(each["rule"], each["labels"]["dag_id"]) for each in steps if each["change"] == "opened"]
    assert sorted(opened) == sorted(ALERTS)
