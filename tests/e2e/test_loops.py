"""Loops of tasks on a real Airflow: each iteration fails, is notified and recovers by itself."""

from contextlib import closing
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qs, urlsplit

import pytest

from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.reconciler import past_outcomes
from airflow_windsock.store.events import CODEC
from tests.support.receivers import FakeReceiver
from tests.support.waiting import wait_for

pytestmark = pytest.mark.needs_airflow(3, 4)

WORK = "body.work"
# Each run's DAG, and what happens in "iteration.try[map index]".
RUNS = {
    "twice": ("loop", {"1.1": "raises", "2.1": "raises"}),
    "died": ("loop", {"1.1": "dies", "2.1": "exits"}),
    "retried": ("retrying_loop", {"1.1": "dies", "2.1": "raises", "2.2": "raises"}),
    "mapped": ("mapped_loop", {"1.1[1]": "raises", "2.1[0]": "raises"}),
}
RULE = {
    "name": "failed",
    "when": "task_failed",
    "per": ["dag_id", "run_id"],
    "settle": "0s",
    "notify": "team",
}


@pytest.fixture(scope="module")
def team():
    with FakeReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def airflow(make_airflow, team):
    config = {"receivers": {"team": team.config}, "rules": [RULE]}
    with make_airflow(dags=["loops.py"], config=config) as airflow:
        airflow.start("api-server", "scheduler", "dag-processor")
        wait_for(lambda: airflow.windsock("status").returncode == 0, "the engine to start", timeout=90)
        for run_id, (dag_id, conf) in RUNS.items():
            airflow.trigger(dag_id, run_id, conf)
        for run_id in RUNS:
            wait_for_end(airflow, run_id)
        yield airflow


def events(airflow, run_id, task_id=WORK):
    """In the order in which they happened. A failure whose log is read is stored after later ones."""
    rows = airflow.store_sql("SELECT body FROM windsock_events WHERE run_id = :run ORDER BY id", run=run_id)
    found = (event for event in (CODEC.load(row.body) for row in rows) if event.task_id == task_id)
    return sorted(found, key=lambda event: event.at)


def wait_for_end(airflow, run_id, times=1):
    wait_for(lambda: len(events(airflow, run_id, None)) == times, f"the end of {run_id}", 150, interval=1)


def story(airflow, run_id):
    return [(event.iteration.number, event.attempt, event.state) for event in events(airflow, run_id)]


def failures(airflow, run_id):
    return [event for event in events(airflow, run_id) if event.is_failure]


def alerts(airflow, run_id):
    rows = airflow.store_sql("SELECT labels, event_count, reason FROM windsock_alerts")
    return [(row.event_count, row.reason) for row in rows if f'"{run_id}"' in row.labels]


def test_each_iteration_has_its_own_outcome_and_error(airflow):
    assert story(airflow, "twice") == [(1, 1, "failed"), (2, 1, "failed"), (3, 1, "success")]
    assert [event.error for event in failures(airflow, "twice")] == ["KeyError: '1.1'", "KeyError: '2.1'"]
    assert {event.map_index for event in events(airflow, "twice")} == {-1}


def test_retries_are_counted_within_their_iteration(airflow):
    expected = [(1, 1, "retry"), (1, 2, "success"), (2, 1, "retry"), (2, 2, "failed"), (3, 1, "success")]
    assert story(airflow, "retried") == expected


def test_a_mapped_task_in_a_loop_has_an_iteration_and_a_map_index(airflow):
    found = {(e.iteration.number, e.map_index): (e.state, e.error) for e in events(airflow, "mapped")}
    assert found == {
        (1, 0): ("success", None),
        (1, 1): ("failed", "KeyError: '1.1[1]'"),
        (2, 0): ("failed", "KeyError: '2.1[0]'"),
        (2, 1): ("success", None),
    }


def test_the_log_of_the_very_try_is_read(airflow):
    errors = [event.error.partition(";")[0] for event in failures(airflow, "died")]
    assert errors == ["killed by SIGKILL", "exited with code 3"]
    assert failures(airflow, "retried")[0].error.startswith("killed by SIGKILL")  # from an archived row


@pytest.mark.parametrize("run_id", ["twice", "mapped"])
def test_a_link_reaches_the_very_try(airflow, run_id):
    assert len(failures(airflow, run_id)) == 2
    for event in failures(airflow, run_id):
        link = urlsplit(event.context.url)
        mapped = f"/mapped/{event.map_index}" if run_id == "mapped" else ""
        assert link.path == f"/dags/{event.dag_id}/runs/{run_id}/tasks/{WORK}{mapped}"
        [number] = parse_qs(link.query)["try_number"]
        task = f"/dags/{event.dag_id}/dagRuns/{run_id}/taskInstances/{WORK}"
        log = airflow.api("GET", f"{task}/logs/{number}?{link.query}&map_index={event.map_index}")
        raised = [each["exc_value"] for line in log["content"] for each in line.get("error_detail", ())]
        assert [f"KeyError: {value}" for value in raised] == [event.error]


def test_the_success_of_a_later_iteration_or_of_the_run_hides_no_failure(airflow, team):
    wait_for(lambda: [count for count, _ in alerts(airflow, "twice")] == [2], "both failures to be counted")
    _, mail = team.wait_until_notified("retrying_loop")
    assert "Iteration: 2" in mail.text
    assert events(airflow, "twice", None)[0].state == "success"
    assert alerts(airflow, "twice") == [(2, None)]


def test_a_mark_resolves_only_its_own_iteration(airflow):
    first, second = failures(airflow, "died")
    for marked, (event, reason) in enumerate([(second, None), (first, "recovered")], start=1):
        region = {"region_id": event.iteration.region_id, "region_index": event.iteration.region_index}
        airflow.api(
            "PATCH", f"/dags/loop/dagRuns/died/taskInstances/{WORK}", {"new_state": "success"} | region
        )
        wait_for(lambda n=marked: len(story(airflow, "died")) == 3 + n, "the mark to be stored")
        mark = events(airflow, "died")[-1]
        assert (mark.iteration, mark.state, mark.marked_by) == (event.iteration, "success", "admin")
        wait_for(lambda r=reason: alerts(airflow, "died") == [(2, r)], f"the alert's reason to be {reason}")


def test_an_iteration_that_a_clear_makes_anew_fails_anew(airflow):
    gate = next(
        task
        for task in airflow.api("GET", "/dags/loop/dagRuns/twice/taskInstances")["task_instances"]
        if task["operator"] == "LoopGateOperator" and task["region_index"] == 1
    )
    clear = {"dag_run_id": "twice", "dry_run": False, "only_failed": False, "reset_dag_runs": True}
    airflow.api("POST", "/dags/loop/clearTaskInstances", clear | {"task_instance_ids": [gate["id"]]})
    wait_for_end(airflow, "twice", times=2)
    assert story(airflow, "twice")[3:] == [(2, 1, "failed"), (3, 1, "success")]
    _, old, new = failures(airflow, "twice")
    assert old.iteration.region_id != new.iteration.region_id


def test_history_has_the_same_outcomes(airflow):
    now = datetime.now(timezone.utc)
    with closing(Metadata(airflow.database_url)) as metadata:
        batches = past_outcomes.batches(metadata, now - timedelta(hours=1), now)
        past = {event.identity for batch in batches for event in batch if event.task_id == WORK}
    assert past == {event.identity for run_id in RUNS for event in events(airflow, run_id)}
