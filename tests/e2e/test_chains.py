"""A deadline at the end of a chain of three DAGs: on time, broken, slow and retried, in one Airflow."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pytest

from tests.support.airflow import AIRFLOW_3
from tests.support.slack import FakeSlack
from tests.support.waiting import wait_for

API = "/windsock/api/v1"
CHAINS = ("on_time", "broken", "slow", "retried")
DAG_IDS = [f"{chain}_{stage}" for chain in CHAINS for stage in ("ingest", "model", "report")]
ON_ASSETS = ("broken_report", "slow_report", "retried_model")
LEAD = timedelta(seconds=75)  # at least, in which the chain that is on time finishes on a busy machine
FAR = timedelta(minutes=30)  # the retried chain's deadline, after the others'
FAILED = r"That failed at .* UTC: ConnectionError: the vendor hung up \(owner ingest, not acknowledged\)"


def now():
    return datetime.now(timezone.utc)


@pytest.fixture(scope="module")
def ingest():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture(scope="module")
def finance():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture(scope="module")
def config(ingest, finance):
    teams = {"ingest": ingest, "finance": finance}
    receivers = {name: {"slack": {"webhook_url": slack.webhook_url}} for name, slack in teams.items()}
    rules = [
        {"name": "failures", "when": "task_failed", "notify": "ingest"},
        {"name": "ready", "when": "dag_succeeded", "match": {"dag_id": "*_report"}, "notify": "finance"},
    ]
    return {"receivers": receivers, "rules": rules}


@pytest.fixture(scope="module")
def airflow(make_airflow, config):
    settings = {"core.dags_are_paused_at_creation": True, "core.parallelism": 6}
    with make_airflow(dags=["chains.py"], config=config, settings=settings) as airflow:
        if not AIRFLOW_3 and airflow.engine.name == "sqlite":
            pytest.skip("Airflow 2 runs one task at a time on SQLite, and stops scheduling meanwhile")
        airflow.start("api-server", "scheduler", "dag-processor")
        for dag_id in DAG_IDS:
            add_history(airflow, dag_id)
            airflow.pause(dag_id, False)
        yield airflow


@pytest.fixture(scope="module")
def deadline(airflow, config):
    """Starts the chains, and gives the time by which all but the retried one are due."""
    deadline = (now() + LEAD + timedelta(minutes=1)).replace(second=0, microsecond=0)
    soon = [f"{chain}_report" for chain in CHAINS if chain != "retried"]
    # Critical, so that no opening is folded into a digest.
    shared = {"notify": "finance", "severity": "critical", "settle": "0s"}
    rules = [
        {"name": f"{when}-{name}", "when": when, "match": {"dag_id": dag_ids}, "by": f"{at:%H:%M}", **shared}
        for when in ("dag_at_risk", "dag_late")
        for name, dag_ids, at in (("soon", soon, deadline), ("far", "retried_report", deadline + FAR))
    ]
    airflow.write_config(config | {"rules": config["rules"] + rules})
    forecasts = "SELECT name FROM windsock_notes WHERE name = 'forecasts' AND body LIKE '%broken_report%'"
    wait_for(lambda: airflow.store_sql(forecasts), "the engine's first forecast", timeout=45, interval=0.5)
    logical_date = now()  # which a sensor shares with the run that it waits for
    for dag_id in ("on_time_model", "broken_model", *(f"{chain}_ingest" for chain in CHAINS)):
        airflow.trigger(dag_id, "today", logical_date=logical_date)
    return deadline


def add_history(airflow, dag_id):
    """Has Airflow create three runs of a paused DAG, and rewrites them as successes of the days before."""
    usual = timedelta(seconds=15 if dag_id in ("slow_model", "slow_report") else 2)  # of each task
    run_type = ("asset_triggered" if AIRFLOW_3 else "dataset_triggered") if dag_id in ON_ASSETS else "manual"
    for days in (3.5, 2.5, 1.5):
        start = now() - timedelta(days=days)
        run = {"dag_id": dag_id, "run_id": airflow.trigger(dag_id, f"past_{days}", logical_date=start)}
        of_run = "WHERE dag_id = :dag_id AND run_id = :run_id"
        ended = "state = 'success', start_date = :start, end_date = :end, updated_at = :end"
        count = len(airflow.sql(f"SELECT task_id FROM task_instance {of_run}", **run))
        tries = f"UPDATE task_instance SET {ended}, try_number = 1 {of_run}"
        airflow.sql(tries, start=stored(airflow, start), end=stored(airflow, start + usual), **run)
        due = "queued_at = :start" + (", run_after = :start" if AIRFLOW_3 else "")
        times = {"start": stored(airflow, start), "end": stored(airflow, start + count * usual)}
        airflow.sql(
            f"UPDATE dag_run SET {ended}, {due}, run_type = :type {of_run}", type=run_type, **times, **run
        )


def stored(airflow, moment):
    return moment if airflow.engine.name == "postgresql" else f"{moment:%Y-%m-%d %H:%M:%S.%f}"


def posts(slack, title):
    return [post.text for post in slack.posts if title in post.text.partition("\n")[0]]


def wait_for_post(slack, title, timeout=150):
    return wait_for(lambda: posts(slack, title), f"a post that says {title!r}", timeout)[0]


def alerts(airflow, dag_id):
    """By the kind of their rule."""
    found = airflow.http.get(f"{API}/alerts?state=all&dag_id={dag_id}", headers=airflow.admin_headers)
    listed = found.raise_for_status().json()["alerts"]
    assert len({each["when"] for each in listed}) == len(listed), listed  # none flapped
    return {each["when"]: each for each in listed}


def opened_at(alert):
    return datetime.fromisoformat(alert["opened_at"].replace("Z", "+00:00"))


def test_a_failure_says_what_it_puts_at_risk_two_dags_downstream(ingest, deadline):
    for chain, due in (("broken", deadline), ("retried", deadline + FAR)):
        post = wait_for_post(ingest, f"{chain}_ingest.pull failed")

        assert "Puts at risk" in post
        assert f"{chain}_report, due {due:%Y-%m-%d %H:%M} UTC" in post


@pytest.mark.parametrize("chain", ["broken", "retried"])
def test_the_warning_comes_before_the_deadline_and_names_the_failed_root(airflow, finance, deadline, chain):
    post = wait_for_post(finance, f"{chain}_report may miss its deadline")

    assert re.search(rf"{chain}_model, which waits for {chain}_ingest\.pull\. {FAILED}", post), post
    assert "The cause must be fixed by" in post
    assert f"/windsock/alerts/{alerts(airflow, f'{chain}_ingest')['task_failed']['id']}|Cause" in post
    warning = alerts(airflow, f"{chain}_report")["dag_at_risk"]
    assert opened_at(warning) < deadline
    page = airflow.http.get(f"/windsock/alerts/{warning['id']}", headers=airflow.admin_headers).text
    assert f"{chain}_ingest" in page.partition('id="chain"')[2]


def test_a_retry_of_the_root_ends_the_warning_as_a_recovery(airflow, finance, deadline):
    (airflow.home / "release_retried").touch()
    address = f"/windsock/alerts/{alerts(airflow, 'retried_ingest')['task_failed']['id']}/retry"
    page = airflow.http.get(address, headers=airflow.admin_headers).text
    form = dict(re.findall(r'name="(\w+)" value="(\d+)"', page))

    assert airflow.http.post(address, data=form, headers=airflow.admin_headers).status_code == 303

    wait_for_post(finance, "retried_report recovered")
    assert {when: each["reason"] for when, each in alerts(airflow, "retried_report").items()} == {
        "dag_at_risk": "recovered"
    }


def test_a_slow_root_is_warned_of_with_its_usual_time(airflow, finance, deadline):
    post = wait_for_post(finance, "slow_report may miss its deadline")

    assert "it is expected at about" in post
    root = r"slow_model, which waits for slow_ingest\.pull\. That has been running for .*, usually 2 seconds"
    assert re.search(root, post), post
    assert opened_at(alerts(airflow, "slow_report")["dag_at_risk"]) < deadline


@pytest.mark.parametrize("chain", ["broken", "slow"])
def test_the_warning_gives_way_to_the_late_alert_which_names_the_root_too(airflow, finance, deadline, chain):
    post = wait_for_post(finance, f"{chain}_report is late")

    assert f"{chain}_model, which waits for {chain}_ingest.pull" in post
    found = alerts(airflow, f"{chain}_report")
    assert opened_at(found["dag_late"]) >= deadline
    assert found["dag_at_risk"]["reason"] == "no_longer_applies"
    assert len(posts(finance, f"{chain}_report")) == 2


def test_each_report_that_succeeds_sends_one_notice_and_history_sends_none(airflow, finance, deadline):
    (airflow.home / "release_slow").touch()
    imported = airflow.windsock("import-history")
    assert imported.returncode == 0, imported.stderr

    wait_for_post(finance, "slow_report recovered")
    for chain in ("on_time", "retried", "slow"):
        wait_for_post(finance, f"{chain}_report succeeded")

    assert len(posts(finance, "_report succeeded")) == 3
    assert len(posts(finance, "on_time")) == 1
    assert alerts(airflow, "on_time_report") == {}


def test_reliability_agrees(airflow, deadline):
    expected = {  # runs, the share that succeeded, deadlines met, and deadlines that have passed
        **dict.fromkeys(DAG_IDS, (4, 1, 0, 0)),
        "on_time_report": (4, 1, 1, 1),
        "slow_report": (4, 1, 0, 1),
        "broken_ingest": (4, 0.75, 0, 0),
        "broken_model": (3, 1, 0, 0),
        "broken_report": (3, 1, 0, 1),
    }

    def figures(report):
        keys = ("runs", "success_rate", "deadlines_met", "deadlines")
        return {dag["dag_id"]: tuple(dag[key] for key in keys) for dag in report["dags"]}

    def is_counted():
        return figures(airflow.http.get(f"{API}/dags", headers=airflow.admin_headers).json()) == expected

    with suppress(AssertionError):  # the comparison below shows what differs
        wait_for(is_counted, "the daily totals", timeout=60, interval=1)
    report = json.loads(airflow.windsock("reliability", "--json").stdout)

    assert figures(report) == expected
    assert [dag["dag_id"] for dag in report["dags"] if dag["mean_recovery_seconds"]] == ["retried_ingest"]
    scrape = airflow.metrics()
    assert [scrape.total("windsock_deadlines_total", result=each) for each in ("met", "missed")] == [1, 2]
