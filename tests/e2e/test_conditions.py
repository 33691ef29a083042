"""Each condition opens and closes on a real Airflow. All of them are in trouble at once, in one Airflow."""

import json

import pytest

from tests.support.airflow import AIRFLOW_3, VERSION
from tests.support.receivers import Receiver
from tests.support.waiting import wait_for

LIMIT = "25s"  # which a healthy DAG keeps on a busy machine
RULES = {
    "dag_missed": {"grace": LIMIT},
    "dag_late": {"after": LIMIT},
    "task_late": {"after": LIMIT, "match": {"task_id": ["post", "load"]}, "exclude": {"dag_id": "pooled"}},
    "dag_slow": {"longer_than": LIMIT},
    "task_slow": {"longer_than": LIMIT},
    "task_stuck": {"for": LIMIT},
    "import_error": {"for": "5s"},
    "dag_auto_paused": {},
    "asset_stale": {"for": LIMIT},
    "scheduler_down": {"for": LIMIT},
}
# What each alert is about, and a part of its message.
TROUBLES = {
    "dag_missed": ("blocked", "max_active_runs is 1"),
    "dag_late": ("overdue", "Not done by"),
    "task_late": ("overdue", "it has not started"),
    "dag_slow": ("overdue", "the limit is 25 seconds"),
    "task_slow": ("overdue", "the limit is 25 seconds"),
    "task_stuck": ("pooled", "in the pool shut"),
    "import_error": ("routes.py", "which held routes, fails to import at line 3: KeyError: 'region'"),
    "dag_auto_paused": ("fragile", "Airflow paused it after 1 failed run"),
    "asset_stale": ("s3://lake/orders", "No update since it appeared"),
}
ROUTES = 'from any_airflow import DAG  # an airflow DAG\ndag = DAG("routes", schedule=None)\n'


@pytest.fixture(scope="module")
def team():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def airflow(make_airflow, team):
    # Critical, so that no opening is folded into a digest.
    shared = {"notify": "team", "severity": "critical", "settle": "0s"}
    rules = [{"name": when, "when": when, **keys, **shared} for when, keys in RULES.items()]
    config = {"receivers": {"team": {"email": team.config["email"]}}, "rules": rules}
    parsing = "dag_processor" if AIRFLOW_3 else "scheduler"
    settings = {f"{parsing}.min_file_process_interval": 5}
    dags = ["conditions.py", "held_back.py"] if VERSION >= (3, 4) else ["conditions.py"]
    with make_airflow(dags=dags, config=config, settings=settings) as airflow:
        if not AIRFLOW_3 and airflow.engine.name == "sqlite":
            pytest.skip("Airflow 2 runs one task at a time on SQLite, and stops scheduling meanwhile")
        (airflow.home / "dags" / "routes.py").write_text(ROUTES)
        airflow.sql("INSERT INTO slot_pool (pool, slots, include_deferred) VALUES ('shut', 0, false)")
        airflow.start("api-server", "scheduler", "dag-processor")
        if "held_back.py" in dags:
            hold_back(airflow)
        for dag_id in ("overdue", "pooled", "fragile"):
            airflow.trigger(dag_id)
        # Its first run is up to a minute overdue when it is made, which at the install itself is trouble.
        wait_for(lambda: airflow.windsock("status").returncode == 0, "the engine's first look", timeout=60)
        airflow.pause("healthy_cron", False)
        airflow.wait_for_dag("routes")
        (airflow.home / "dags" / "routes.py").write_text(ROUTES + '{}["region"]\n')
        yield airflow


def hold_back(airflow):
    """Give each of the two DAGs one run."""
    airflow.wait_for_dag("draining")
    airflow.pause("draining", False)
    wait_for(lambda: runs_of(airflow, "draining"), "a run to drain", timeout=90)
    airflow.api("PATCH", "/dags/draining", {"scheduling_state": "draining"})
    update_rates(airflow)


def update_rates(airflow):
    [asset] = airflow.sql("SELECT id FROM asset WHERE name = 'rates'")
    airflow.api("POST", "/assets/events", {"asset_id": asset.id})


def runs_of(airflow, dag_id):
    return [run.state for run in airflow.sql("SELECT state FROM dag_run WHERE dag_id = :id", id=dag_id)]


def alerts(airflow):
    """The rule of each, what it is about, and why it closed."""
    rows = airflow.store_sql("SELECT rule, labels, reason FROM windsock_alerts ORDER BY id")
    return [(row.rule, *json.loads(row.labels).values(), row.reason) for row in rows]


def reasons(airflow, when, about):
    return [reason for rule, label, reason in alerts(airflow) if rule == when and label.endswith(about)]


def told(team, *parts):
    return [mail for mail in team.smtp.mails if all(part in f"{mail.subject} {mail.text}" for part in parts)]


@pytest.mark.parametrize("when", TROUBLES)
def test_trouble_opens_one_alert_and_is_told(airflow, team, when):
    about, sentence = TROUBLES[when]
    wait_for(lambda: told(team, when, about, sentence), f"a mail about {about}", timeout=90)

    assert reasons(airflow, when, about) == [None]


def test_the_age_of_a_running_run_is_served(airflow):
    wait_for(lambda: reasons(airflow, "dag_slow", "overdue"), "the run to be slow", timeout=90, interval=0.5)

    assert airflow.metrics().total("windsock_dag_run_age_seconds", dag_id="overdue") > 25


@pytest.mark.needs_airflow(3, 4)
def test_the_last_run_of_a_draining_dag_is_still_watched(airflow, team):
    wait_for(lambda: told(team, "dag_slow", "draining"), "a mail about the slow run", timeout=90)

    assert runs_of(airflow, "draining") == ["running"]


@pytest.mark.needs_airflow(3, 4)
def test_a_run_that_waits_for_assets_is_late_but_not_missed(airflow, team):
    wait_for(lambda: told(team, "dag_late", "gated", "it is waiting for its assets"), "a mail", timeout=90)

    assert runs_of(airflow, "gated") == ["success"]
    assert reasons(airflow, "dag_missed", "gated") == []


@pytest.fixture(scope="module")
def mended(airflow):
    (airflow.home / "gate").touch()
    (airflow.home / "dags" / "routes.py").write_text(ROUTES)
    airflow.sql("UPDATE slot_pool SET slots = 1 WHERE pool = 'shut'")
    airflow.pause("fragile", False)


@pytest.mark.parametrize("when", TROUBLES)
def test_its_end_is_a_recovery(airflow, mended, when):
    about, _ = TROUBLES[when]
    wait_for(lambda: any(reasons(airflow, when, about)), f"{when} to close", timeout=90, interval=0.5)

    assert reasons(airflow, when, about)[0] == "recovered"


def test_what_is_healthy_paused_or_never_run_stays_quiet(airflow, mended):
    query = "SELECT dag_id FROM dag_run WHERE dag_id LIKE 'healthy%' AND state = 'success'"
    runs = [run.dag_id for run in airflow.sql(query)]
    quiet = {"healthy", "healthy_cron", "resting", "routes", "scheduler", "dag-processor", "triggerer"}

    assert runs.count("healthy") >= 3
    assert "healthy_cron" in runs
    assert [alert for alert in alerts(airflow) if alert[1] in quiet] == []
    assert airflow.status()["engine"]["fault"] is None


@pytest.mark.needs_airflow(3, 4)
def test_a_drain_misses_no_run_and_its_end_is_no_automatic_pause(airflow, mended):
    drained = "SELECT id FROM log WHERE dag_id = 'draining' AND event = 'drain_completed'"
    wait_for(lambda: airflow.sql(drained), "Airflow to pause the DAG", timeout=90)
    wait_for(lambda: any(reasons(airflow, "dag_slow", "draining")), "its alert to close")

    assert runs_of(airflow, "draining") == ["success"]
    assert reasons(airflow, "dag_missed", "draining") == reasons(airflow, "dag_auto_paused", "draining") == []


def test_the_death_of_the_only_scheduler_is_told_and_so_is_its_return(airflow, team, mended):
    airflow.kill("scheduler")
    wait_for(lambda: told(team, "scheduler_down", "No scheduler has had a heartbeat"), "a mail", timeout=90)

    airflow.start("scheduler")

    wait_for(lambda: any(reasons(airflow, "scheduler_down", "scheduler")), "its alert to close", interval=0.5)
    assert [alert for alert in alerts(airflow) if alert[0] == "scheduler_down"] == [
        ("scheduler_down", "scheduler", "recovered")
    ]


@pytest.mark.needs_airflow(3, 4)
def test_a_run_whose_assets_have_come_is_missed_until_it_starts(airflow, team, mended):
    airflow.kill("scheduler")
    assert reasons(airflow, "dag_missed", "gated") == []
    update_rates(airflow)
    wait_for(lambda: told(team, "dag_missed", "gated", "after its assets came"), "a mail", timeout=90)

    airflow.start("scheduler")

    wait_for(lambda: any(reasons(airflow, "dag_missed", "gated")), "its alert to close", interval=0.5)
    assert reasons(airflow, "dag_missed", "gated") == ["recovered"]
