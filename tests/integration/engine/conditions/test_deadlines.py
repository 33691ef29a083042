"""A deadline that passes without success is missed, whatever the reason."""

import random
from datetime import timedelta

import pytest

from airflow_windsock.backtest.past_conditions import PastConditions
from airflow_windsock.config import parse
from airflow_windsock.host.db.graphs import Graphs
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.store import events
from tests.support.airflow import AIRFLOW_3
from tests.support.timeline import START, at, event

DAY = 24 * 60
BY_TEN = {"when": "dag_late", "by": "10:00", "severity": "critical"}  # minute 60
TASK_BY_TEN = BY_TEN | {"when": "task_late", "match": {"task_id": "post"}}
MISSED = "Not done by 2026-03-02 10:00 UTC"
ERROR = "KeyError: 'total'"
ON_ASSETS = "asset_triggered" if AIRFLOW_3 else "dataset_triggered"


def start(rig, minute, dag_id="by_hand", run_type="manual", state="running"):
    run = rig.add_run(dag_id, at(minute), state, run_type=run_type)
    rig.add_task(run, "wait", "success", start_date=at(minute), end_date=at(minute))
    rig.add_task(run, "post", "running", start_date=at(minute))
    return run


def finish(rig, run, minute, state, *, run_state=None):
    """Ends the task `post` and its run, and returns the failures that the reconciler makes of that."""
    ended = {"end_date": at(minute), "updated_at": at(minute)}
    rig.update("task_instance", run | {"task_id": "post"}, state=state, **ended)
    rig.update("dag_run", run, state=run_state or state, **ended)
    outcomes = [
        event(state, minute, task_id="post", error=ERROR, **run),
        event(run_state or state, minute, kind="dag", error=ERROR, **run),
    ]
    return [each for each in outcomes if each.is_failure]


def end(rig, run, minute, state, **options):
    rig.poll_at(at(minute), *finish(rig, run, minute, state, **options))


def reasons(rig):
    return [reason for rule, _, reason in rig.alerts() if rule.endswith("_late")]


def sentences(rig):
    """What the alert's page shows."""
    return [each.error for each in rig.beginnings()]


def changes(rig):
    """The sentences that its messages are given after the opening."""
    stored = rig.sql("SELECT body FROM windsock_events WHERE kind = 'condition' ORDER BY id")
    return [each.error for (body,) in stored if not (each := events.CODEC.load(body)).is_failure]


@pytest.fixture(params=[BY_TEN, TASK_BY_TEN], ids=["dag", "task"])
def rule(request):
    return request.param


@pytest.fixture
def rig(rig_with, rule):
    rig = rig_with(rule)
    rig.poll_at(START)
    return rig


def test_a_failure_after_the_deadline_resolves_nothing_and_the_message_follows_the_run(rig):
    run = rig.add_run("by_hand", START, "queued", run_type="manual")
    rig.add_task(run, "post")
    rig.poll_at(at(60))
    rig.update("dag_run", run, state="running", start_date=at(61))
    rig.update("task_instance", run, state="running", start_date=at(61))
    rig.run_until(at(62))
    end(rig, run, 63, "failed")
    rig.restart()
    rig.run_until(at(65))
    assert reasons(rig) == [None]
    assert sentences(rig) == [f"{MISSED}; it failed at 10:03: {ERROR}"]

    rig.update("dag_run", run, state="running", clear_number=1, queued_at=at(66), end_date=None)
    rig.update("task_instance", run, state="running", try_number=2, end_date=None)
    rig.run_until(at(67))
    assert sentences(rig) == [f"{MISSED}; it is still running."]
    end(rig, run, 68, "success")

    assert rig.messages() == [("opened", at(60)), ("recovered", at(68))]
    assert changes(rig) == [
        f"{MISSED}; it is still running.",
        f"{MISSED}; it failed at 10:03: {ERROR}",
        f"{MISSED}; it is still running.",
        f"{MISSED}; it succeeded at 10:08.",
    ]


def test_a_run_that_failed_before_its_deadline_is_late_until_a_later_one_succeeds(rig):
    end(rig, start(rig, 0), 58, "failed")
    rig.restart()
    rig.poll_at(at(59))
    assert rig.alerts() == []
    rig.poll_at(at(60))
    assert sentences(rig) == [f"{MISSED}; it failed at 09:58: {ERROR}"]

    end(rig, start(rig, 70), 75, "failed")
    end(rig, start(rig, 80, run_type="backfill"), 85, "success")
    later = start(rig, 90)
    rig.poll_at(at(91))
    assert reasons(rig) == [None]
    end(rig, later, 95, "success")
    rig.poll_at(at(DAY + 61))

    assert rig.messages() == [("opened", at(60)), ("recovered", at(95))]
    assert "by_hand" not in rig.sql("SELECT body FROM windsock_notes WHERE name = 'failure_log'")[0][0]


def test_a_later_success_before_the_deadline_meets_it(rig):
    end(rig, start(rig, 0), 10, "failed")
    end(rig, start(rig, 20), 30, "success")
    rig.poll_at(at(61))

    assert rig.alerts() == []


def test_a_run_for_an_earlier_logical_date_makes_up_for_nothing(rig):
    end(rig, start(rig, 0), 10, "failed")
    old = (at(-DAY), at(-DAY))
    run = rig.add_run("by_hand", at(20), "success", run_type="manual", interval=old, end_date=at(30))
    rig.add_task(run, "post", "success")
    rig.poll_at(at(61))

    assert reasons(rig) == [None]


def test_a_clear_before_the_deadline_does_not_move_it(rig_with):
    rig = rig_with({"when": "dag_late", "after": "1h"})
    rig.add_run("by_hand", START, run_type="manual", clear_number=1, queued_at=at(50))
    rig.poll_at(at(59))
    rig.poll_at(at(60))

    assert rig.messages() == [("opened", at(60))]


@pytest.mark.parametrize("change", ["DELETE FROM dag_run", "UPDATE dag SET is_paused = true"])
def test_a_pause_or_a_deletion_ends_it_quietly_and_for_good(rig, change):
    end(rig, start(rig, 0), 10, "failed")
    rig.poll_at(at(60))
    rig.sql(change)
    rig.poll_at(at(61))
    rig.sql("UPDATE dag SET is_paused = false")
    rig.poll_at(at(62))
    rig.poll_at(at(2 * DAY))

    assert reasons(rig) == ["no_longer_applies"]
    assert rig.messages() == [("opened", at(60))]


def test_a_closed_alert_does_not_speak_in_the_present(rig):
    start(rig, 0)
    rig.poll_at(at(60))
    rig.sql("UPDATE dag SET is_paused = true")
    rig.poll_at(at(61))

    assert sentences(rig) == changes(rig) == [f"{MISSED}; it was still running."]


def test_a_run_that_failed_before_the_install_notifies_nobody(rig_with, rule):
    rig = rig_with(rule, now=at(20))
    failures = finish(rig, start(rig, 0), 10, "failed")
    rig.poll_at(at(20))
    rig.poll_at(at(21), *failures)  # as from a backlog
    rig.poll_at(at(61))

    assert rig.alerts() == []


def test_a_run_that_failed_before_the_upgrade_notifies_nobody_but_the_next_does(rig):
    end(rig, start(rig, 0), 10, "failed")
    # Which leaves what the first release stored: the failure's events, and no log of failures.
    assert rig.sql("DELETE FROM windsock_notes WHERE name = 'failure_log' RETURNING name")
    rig.restart()
    rig.poll_at(at(20))
    end(rig, start(rig, 0, "crm_sync"), 30, "failed")
    rig.poll_at(at(61))

    assert [dag_id for _, dag_id, _ in rig.alerts()] == ["crm_sync"]


def test_a_run_that_failed_while_no_engine_ran_is_late(rig):
    failures = finish(rig, start(rig, 0), 10, "failed")
    rig.restart()
    rig.poll_at(at(3 * DAY), *failures)

    assert reasons(rig) == [None]


@pytest.mark.parametrize(("severity", "is_notified"), [("warning", True), ("critical", False)])
def test_a_receiver_that_knows_of_the_failure_is_notified_again_only_if_it_is_now_more_severe(
    rig_with, rule, severity, is_notified
):
    rig = rig_with(rule, {"when": "task_failed", "severity": severity})
    rig.poll_at(START)
    end(rig, start(rig, 0), 10, "failed")
    rig.restart()
    rig.poll_at(at(60))

    assert reasons(rig) == [None]
    assert rig.messages() == [("opened", at(10))] + [("opened", at(60))] * is_notified


def test_a_task_that_failed_in_a_run_that_succeeded_is_late(rig_with):
    rig = rig_with(BY_TEN, TASK_BY_TEN)
    rig.poll_at(START)
    end(rig, start(rig, 0), 10, "failed", run_state="success")
    rig.poll_at(at(60))
    end(rig, start(rig, 70), 75, "failed", run_state="success")
    assert rig.alerts() == [("task_late", "by_hand", None)]

    end(rig, start(rig, 80), 85, "success")

    assert rig.alerts() == [("task_late", "by_hand", "recovered")]


@pytest.mark.parametrize(
    ("state", "changed", "status"),
    [
        ("upstream_failed", 9, "a task upstream of it failed."),
        ("skipped", 10, "its run failed at 09:10: Timed out"),  # by the run's timeout
        ("skipped", 5, None),  # by a branch
    ],
)
def test_a_task_that_a_failure_kept_from_running_is_late_but_not_one_that_was_skipped(
    rig_with, state, changed, status
):
    rig = rig_with(TASK_BY_TEN)
    rig.poll_at(START)
    run = rig.add_run("by_hand", START, "failed", run_type="manual", end_date=at(10))
    rig.add_task(run, "post", state, updated_at=at(changed))
    rig.poll_at(at(10), event("failed", 10, kind="dag", error="Timed out", **run))
    rig.poll_at(at(60))

    assert sentences(rig) == ([f"{MISSED}; {status}"] if status else [])


def test_a_sensor_that_is_queued_for_each_poke_changes_no_message(rig_with):
    rig = rig_with(TASK_BY_TEN)
    post = start(rig, 0) | {"task_id": "post"}
    for minute, state in enumerate(["running", "up_for_reschedule", "scheduled", "queued", "running"], 60):
        rig.update("task_instance", post, state=state)
        rig.poll_at(at(minute))

    assert (reasons(rig), changes(rig)) == ([None], [])


@pytest.mark.parametrize("another_comes", [False, True])
def test_a_run_that_ended_one_deadlines_lateness_does_not_meet_the_next(rig, another_comes):
    end(rig, start(rig, -DAY, "consumer", ON_ASSETS), 1, "success")
    rig.poll_at(at(60))
    end(rig, start(rig, 180, "consumer", ON_ASSETS), 185, "success")
    rig.restart()
    if another_comes:
        end(rig, start(rig, DAY, "consumer", ON_ASSETS), DAY + 5, "success")
    for minute in (59, 60, 61):
        rig.poll_at(at(DAY + minute))

    second = [] if another_comes else [("opened", at(DAY + 60))]
    assert rig.messages() == [("opened", at(60)), ("recovered", at(185)), *second]


def test_a_run_that_comes_late_for_assets_and_fails_leaves_the_deadline_missed(rig):
    end(rig, start(rig, -DAY, "consumer", ON_ASSETS), 1, "success")
    rig.poll_at(at(60))
    assert sentences(rig) == [f"{MISSED}; it has not started."]
    end(rig, start(rig, 180, "consumer", ON_ASSETS), 185, "failed")
    assert (reasons(rig), sentences(rig)) == ([None], [f"{MISSED}; it failed at 12:05: {ERROR}"])

    end(rig, start(rig, 200, "consumer", ON_ASSETS), 205, "success")

    assert reasons(rig) == ["recovered"]


def test_a_dag_on_assets_owes_no_run_on_days_off_and_one_on_the_day_after(rig_with):
    rig = rig_with(BY_TEN | {"days": "mon-fri", "except_dates": ["2026-03-09"]})
    finish(rig, start(rig, 4 * DAY, "consumer", ON_ASSETS), 4 * DAY + 5, "success")  # on Friday
    for day in range(4, 9):
        rig.poll_at(at(day * DAY + 60))

    assert rig.messages() == [("opened", at(8 * DAY + 60))]
    assert sentences(rig) == ["Not done by 2026-03-10 10:00 UTC; it has not started."]


@pytest.mark.parametrize(("done", "alerts"), [(50, []), (70, [None])], ids=["in time", "late"])
def test_a_run_that_hangs_from_a_day_off_is_late_only_if_no_later_one_is_in_time(
    rig_with, rule, done, alerts
):
    match = rule.get("match", {}) | {"dag_id": "by_hand"}
    rig = rig_with(rule | {"match": match, "days": "mon-fri"})
    rig.poll_at(START)
    start(rig, 5 * DAY)  # on Saturday
    rig.poll_at(at(6 * DAY + 61))
    end(rig, start(rig, 7 * DAY), 7 * DAY + done, "success")
    rig.poll_at(at(7 * DAY + 80))

    assert (reasons(rig), rig.fault()) == (alerts, None)


DAYS_OFF = [{"days": "wed-mon", "timezone": "Asia/Tokyo"}, {"except_dates": ["2026-03-03"]}]


@pytest.mark.parametrize(("seed", "days_off"), [(0, {}), (1, {}), (2, {}), *enumerate(DAYS_OFF)])
def test_a_backtest_finds_what_the_engine_found(rig_with, parsed, seed, days_off):
    """Runs overlap, fail, and come late or never. Everything happens on the hour, when the engine polls."""
    hours, choose = 75, random.Random(seed)
    rules = [
        {
            "name": f"{when} {key}",
            "when": when,
            key: value,
            "match": match | {"dag_id": ["by_hand", "consumer"]},
            **days_off,
        }
        for when, match in (("dag_late", {}), ("task_late", {"task_id": "post"}))
        for key, value in (("by", "10:00"), ("after", "3h"))
    ]
    rig = rig_with(*rules)
    finish(rig, start(rig, -3 * 60, "consumer", ON_ASSETS), -2 * 60, "success")
    rig.poll_at(START)
    endings, outcomes = {}, []
    for hour in range(1, hours):
        for dag_id, run_type, chance in (("by_hand", "manual", 0.25), ("consumer", ON_ASSETS, 0.04)):
            if choose.random() < chance:
                run = start(rig, hour * 60, dag_id, run_type)
                endings.setdefault(hour + choose.choice([1, 1, 2, 3, 5, 20]), []).append(run)
        failures = []
        for run in endings.get(hour, ()):
            state = choose.choice(["success", "success", "failed", "failed", "skipped"])
            run_state = choose.choice(["failed", "failed", "success"]) if state == "failed" else "success"
            failures += finish(rig, run, hour * 60, state, run_state=run_state)
        rig.poll_at(at(hour * 60), *failures)
        outcomes += failures
    assert rig.fault() is None

    [(name,)] = rig.sql("SELECT current_database()")
    metadata = Metadata(f"{parsed.database_url.rpartition('/')[0]}/{name}")
    config = parse(str({"rules": rules}), "windsock.yaml", {}, {})
    past_conditions = PastConditions(metadata, Graphs(), config.rules, START, START + timedelta(hours=hours))
    found = past_conditions.up_to(at((hours - 1) * 60), outcomes)
    metadata.close()

    def outline(conditions):
        """A stored beginning has its latest sentence, so the sentences are compared in what follows it."""
        return sorted(
            (each.at, each.rule, each.dag_id, each.run_id, each.state, "" if each.is_failure else each.error)
            for each in conditions
        )

    stored = rig.sql("SELECT body FROM windsock_events WHERE kind = 'condition'")
    assert outline(found) == outline(events.CODEC.load(body) for (body,) in stored)
    assert {each.state for each in found} == {"failed", "updated", "success", "skipped"}


def fail_repeatedly(rig):
    runs = []
    for minute in range(5):
        runs.append(start(rig, minute))
        end(rig, runs[-1], minute + 0.5, "failed")
    for minute in (60, 60.1, 60.2):
        rig.poll_at(at(minute))
    return runs


def test_only_the_latest_failed_runs_are_read_again_yet_a_success_ends_all(rig):
    runs = fail_repeatedly(rig)
    # Its deadline needs the last one, and its chain the last two.
    assert rig.runs_read_at(at(61)) == {run["run_id"] for run in runs[-2:]}

    end(rig, start(rig, 62), 63, "success")
    rig.poll_at(at(63.1))
    assert reasons(rig) == ["recovered"]
    assert sentences(rig) == [f"{MISSED}; it failed at 09:0{minute}: {ERROR}" for minute in range(5)]


def test_an_earlier_failed_run_is_read_again_once_it_is_cleared(rig):
    first = fail_repeatedly(rig)[0]
    rig.update("dag_run", first, state="running", end_date=None)
    rig.update("task_instance", first | {"task_id": "post"}, state="running", end_date=None)
    rig.poll_at(at(61))

    assert changes(rig) == [f"{MISSED}; it is still running."]
    assert len(rig.beginnings()) == 5


def test_an_earlier_failed_run_that_is_marked_successful_is_noticed_within_ten_minutes(rig):
    finish(rig, fail_repeatedly(rig)[0], 61, "success")
    rig.run_until(at(71))

    assert changes(rig) == [f"{MISSED}; it succeeded at 10:01."]
    assert reasons(rig) == [None]
