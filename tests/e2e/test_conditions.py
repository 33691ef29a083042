"""Each condition opens and closes on a real Airflow. All of them are in trouble at once, in one Airflow."""

import json
from datetime import datetime, timedelta, timezone

import pytest

from tests.support.airflow import AIRFLOW_3, VERSION
from tests.support.pagerduty import FakePagerDuty
from tests.support.receivers import FakeReceiver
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
REPORTS = {"match": {"dag_id": "report_*"}, "settle": "0s"}
DEADLINE = REPORTS | {"after": LIMIT, "notify": ["chat", "pager"], "severity": "critical"}
DEADLINE_RULES = [
    {"name": "report-failed", "when": "dag_failed", "notify": "chat", **REPORTS},
    {"name": "report-due", "when": "dag_late", **DEADLINE},
    {"name": "build-due", "when": "task_late", **DEADLINE, "notify": "chat", "severity": "warning"},
]
ROUTES = 'from any_airflow import DAG  # an airflow DAG\ndag = DAG("routes", schedule=None)\n'


@pytest.fixture(scope="module")
def team():
    with FakeReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def chat():
    with FakeReceiver(bot=True) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def pager():
    with FakePagerDuty() as pager:
        yield pager


@pytest.fixture(scope="module")
def config(team, chat, pager):
    # Critical, so that no opening is folded into a digest.
    shared = {"notify": "team", "severity": "critical", "settle": "0s"}
    rules = [{"name": when, "when": when, **keys, **shared} for when, keys in RULES.items()]
    receivers = {
        "team": {"email": team.config["email"]},
        "chat": {"slack": chat.config["slack"]},
        "pager": {"pagerduty": pager.config},
    }
    return {"receivers": receivers, "rules": rules + DEADLINE_RULES}


@pytest.fixture(scope="module")
def airflow(make_airflow, config):
    parsing = "dag_processor" if AIRFLOW_3 else "scheduler"
    # Up to four tasks keep their slots until a test lets them end.
    settings = {f"{parsing}.min_file_process_interval": 5, "core.parallelism": 6}
    dags = ["conditions.py", "held_back.py"] if VERSION >= (3, 4) else ["conditions.py"]
    with make_airflow(dags=[*dags, "deadlines.py"], config=config, settings=settings) as airflow:
        if not AIRFLOW_3 and airflow.engine.name == "sqlite":
            pytest.skip("Airflow 2 runs one task at a time on SQLite, and stops scheduling meanwhile")
        (airflow.home / "dags" / "routes.py").write_text(ROUTES)
        airflow.sql("INSERT INTO slot_pool (pool, slots, include_deferred) VALUES ('shut', 0, false)")
        airflow.sql("INSERT INTO slot_pool (pool, slots, include_deferred) VALUES ('closed', 0, false)")
        airflow.start("api-server", "scheduler", "dag-processor")
        if "held_back.py" in dags:
            hold_back(airflow)
        for dag_id in ("overdue", "pooled", "fragile"):
            airflow.trigger(dag_id)
        # Its first run is up to a minute overdue when it is made, which at the install itself is trouble.
        wait_for(lambda: airflow.windsock("status").returncode == 0, "the engine's first look", timeout=60)
        airflow.pause("healthy_cron", False)
        for dag_id in ("report_early", "report_late", "report_timed_out", "poking", "ledger"):
            airflow.trigger(dag_id)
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


def sentences(airflow, dag_id):
    """Of its missed deadlines, as the pages show them."""
    query = "SELECT body FROM windsock_events WHERE dag_id = :id AND kind = 'condition' AND state = 'failed'"
    errors = (json.loads(row.body)["error"] for row in airflow.store_sql(query, id=dag_id))
    return [error for error in errors if error.startswith("Not done by")]


def notified(team, *parts):
    return [mail for mail in team.smtp.mails if all(part in f"{mail.subject} {mail.text}" for part in parts)]


@pytest.mark.parametrize("when", TROUBLES)
def test_trouble_opens_one_alert_and_is_notified(airflow, team, when):
    about, sentence = TROUBLES[when]
    wait_for(lambda: notified(team, when, about, sentence), f"a mail about {about}", timeout=90)

    assert reasons(airflow, when, about) == [None]


def test_the_age_of_a_running_run_is_served(airflow):
    wait_for(lambda: reasons(airflow, "dag_slow", "overdue"), "the run to be slow", timeout=90, interval=0.5)

    assert airflow.metrics().total("windsock_dag_run_age_seconds", dag_id="overdue") > 25


@pytest.mark.needs_airflow(3, 4)
def test_the_last_run_of_a_draining_dag_is_still_watched(airflow, team):
    wait_for(lambda: notified(team, "dag_slow", "draining"), "a mail about the slow run", timeout=90)

    assert runs_of(airflow, "draining") == ["running"]


@pytest.mark.needs_airflow(3, 4)
def test_a_run_that_waits_for_assets_is_late_but_not_missed(airflow, team):
    wait_for(
        lambda: notified(team, "dag_late", "gated", "it is waiting for its assets"), "a mail", timeout=90
    )

    assert runs_of(airflow, "gated") == ["success"]
    assert reasons(airflow, "dag_missed", "gated") == []


def incidents(pager, dag_id):
    return [each for each in pager.incidents if f"{dag_id} " in each.summary]


def posts(chat, dag_id, rule):
    return [post for post in chat.slack.posts if dag_id in post.text and f"rule {rule} " in post.text]


def test_a_run_that_fails_before_its_deadline_pages_at_it_until_a_later_run_succeeds(airflow, chat, pager):
    (incident,) = wait_for(lambda: incidents(pager, "report_early"), "a page", timeout=90)
    wait_for(lambda: "KeyError: 'total'" in sentences(airflow, "report_early")[0], "the error")
    assert incident.status == "triggered"

    airflow.trigger("report_early", conf={"succeed": True})

    wait_for(lambda: incident.status == "resolved", "the incident to be resolved", timeout=90)
    assert reasons(airflow, "report-due", "report_early") == ["recovered"]


def test_a_run_that_fails_after_its_deadline_stays_paged_and_its_post_says_so(airflow, chat, pager):
    (incident,) = wait_for(lambda: incidents(pager, "report_late"), "a page", timeout=90)

    (airflow.home / "signal").touch()

    def edited():
        return [each for each in posts(chat, "report_late", "report-due") if "KeyError: 'total'" in each.text]

    (post,) = wait_for(edited, "the post to be edited", timeout=90)
    assert "it failed at" in post.text
    assert (incident.status, reasons(airflow, "report-due", "report_late")) == ("triggered", [None])


def test_a_task_that_a_timeout_skipped_misses_its_deadline_and_chat_hears_of_it_once(airflow, chat):
    wait_for(lambda: reasons(airflow, "build-due", "report_timed_out"), "the missed deadline", timeout=90)
    wait_for(lambda: posts(chat, "report_timed_out", "report-due"), "the post of the critical rule")

    assert any("its run failed at" in each for each in sentences(airflow, "report_timed_out"))
    assert len(posts(chat, "report_timed_out", "report-failed")) == 1
    assert posts(chat, "report_timed_out", "build-due") == []
    explained = json.loads(airflow.windsock("explain", "report_timed_out", "--json").stdout)
    assert [each["receiver"] for each in explained["messages"] if each["status"] == "skipped"] == ["chat"]


def test_a_sensor_in_reschedule_mode_is_slow_and_timed_from_its_first_poke(airflow):
    def slow_tasks():
        query = "SELECT DISTINCT task_id FROM windsock_events WHERE dag_id = 'poking' AND body LIKE :rule"
        return airflow.store_sql(query, rule='%"rule":"task_slow"%')

    def failures():
        query = "SELECT state, duration FROM windsock_events WHERE dag_id = 'poking' AND kind = 'task'"
        return airflow.store_sql(f"{query} ORDER BY id")

    wait_for(lambda: len(slow_tasks()) == 2, "both sensors to be slow", timeout=90, interval=0.5)
    assert airflow.sql("SELECT id FROM task_reschedule")
    (airflow.home / "stop_poking").touch()
    wait_for(lambda: len(failures()) == 3, "both to fail, one after a retry", timeout=90, interval=0.5)

    assert sorted(state for state, duration in failures() if duration > 25) == ["failed", "retry"]


@pytest.fixture(scope="module")
def summary_alerts(airflow, config):
    """Why each has closed, after a belated run on assets. An edit puts the next deadline within a minute."""

    def set_deadline(moment):
        rule = {"name": "summary-due", "when": "dag_late", "by": f"{moment:%H:%M}", "notify": "team"}
        airflow.write_config(
            config | {"rules": [*config["rules"], rule | {"match": {"dag_id": "*_summary"}}]}
        )

    def outcomes():
        return reasons(airflow, "summary-due", "ledger_summary")

    query = "SELECT id FROM dag_run WHERE dag_id = 'ledger_summary' AND state = 'success'"
    wait_for(lambda: airflow.sql(query), "the first run on assets", timeout=90)
    dates = ("run_after" if AIRFLOW_3 else "execution_date", "data_interval_end", "queued_at")
    airflow.sql(
        f"UPDATE dag_run SET {', '.join(f'{each} = :at' for each in dates)} WHERE dag_id = 'ledger_summary'",
        at=datetime.now(timezone.utc) - timedelta(days=3),
    )
    set_deadline(datetime.now(timezone.utc))
    wait_for(outcomes, "the first deadline to be missed", timeout=90, interval=0.5)
    airflow.trigger("ledger")
    wait_for(lambda: any(outcomes()), "the belated run", timeout=90, interval=0.5)
    set_deadline(datetime.now(timezone.utc) + timedelta(minutes=1))
    return outcomes


def test_a_belated_run_on_assets_ends_its_deadlines_lateness(summary_alerts):
    assert summary_alerts()[0] == "recovered"


@pytest.fixture(scope="module")
def repaired(airflow):
    (airflow.home / "gate").touch()
    (airflow.home / "dags" / "routes.py").write_text(ROUTES)
    airflow.sql("UPDATE slot_pool SET slots = 1 WHERE pool = 'shut'")
    airflow.pause("fragile", False)


@pytest.mark.parametrize("when", TROUBLES)
def test_its_end_is_a_recovery(airflow, repaired, when):
    about, _ = TROUBLES[when]
    wait_for(lambda: any(reasons(airflow, when, about)), f"{when} to close", timeout=90, interval=0.5)

    assert reasons(airflow, when, about)[0] == "recovered"


def test_what_is_healthy_paused_or_never_run_stays_quiet(airflow, repaired):
    query = "SELECT dag_id FROM dag_run WHERE dag_id LIKE 'healthy%' AND state = 'success'"
    runs = [run.dag_id for run in airflow.sql(query)]
    quiet = {"healthy", "healthy_cron", "resting", "routes", "scheduler", "dag-processor", "triggerer"}

    assert runs.count("healthy") >= 3
    assert "healthy_cron" in runs
    assert [alert for alert in alerts(airflow) if alert[1] in quiet] == []
    assert airflow.status()["engine"]["fault"] is None


@pytest.mark.needs_airflow(3, 4)
def test_a_drain_misses_no_run_and_its_end_is_no_automatic_pause(airflow, repaired):
    drained = "SELECT id FROM log WHERE dag_id = 'draining' AND event = 'drain_completed'"
    wait_for(lambda: airflow.sql(drained), "Airflow to pause the DAG", timeout=90)
    wait_for(lambda: any(reasons(airflow, "dag_slow", "draining")), "its alert to close")

    assert runs_of(airflow, "draining") == ["success"]
    assert reasons(airflow, "dag_missed", "draining") == reasons(airflow, "dag_auto_paused", "draining") == []


def test_the_death_of_the_only_scheduler_is_notified_and_so_is_its_return(airflow, team, repaired):
    airflow.kill("scheduler")
    wait_for(
        lambda: notified(team, "scheduler_down", "No scheduler has had a heartbeat"), "a mail", timeout=90
    )

    airflow.start("scheduler")

    wait_for(lambda: any(reasons(airflow, "scheduler_down", "scheduler")), "its alert to close", interval=0.5)
    assert [alert for alert in alerts(airflow) if alert[0] == "scheduler_down"] == [
        ("scheduler_down", "scheduler", "recovered")
    ]


@pytest.mark.needs_airflow(3, 4)
def test_a_run_whose_assets_have_come_is_missed_until_it_starts(airflow, team, repaired):
    airflow.kill("scheduler")
    assert reasons(airflow, "dag_missed", "gated") == []
    update_rates(airflow)
    wait_for(lambda: notified(team, "dag_missed", "gated", "after its assets came"), "a mail", timeout=90)

    airflow.start("scheduler")

    wait_for(lambda: any(reasons(airflow, "dag_missed", "gated")), "its alert to close", interval=0.5)
    assert reasons(airflow, "dag_missed", "gated") == ["recovered"]


def test_a_run_on_assets_that_ended_one_deadlines_lateness_does_not_meet_the_next(summary_alerts):
    """It comes last, so that the deadline draws near while the other tests run."""
    wait_for(lambda: summary_alerts() == ["recovered", None], "the second miss", timeout=90, interval=0.5)
