"""A deadline that passes without success is missed, whatever the reason."""

import random
from datetime import timedelta

import pytest

from airflow_windsock.backtest.past_conditions import Hindsight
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


def start(watch, minute, dag_id="by_hand", run_type="manual", state="running"):
    run = watch.add_run(dag_id, at(minute), state, run_type=run_type)
    watch.add_task(run, "wait", "success", start_date=at(minute), end_date=at(minute))
    watch.add_task(run, "post", "running", start_date=at(minute))
    return run


def finish(watch, run, minute, state, *, run_state=None):
    """Ends the task `post` and its run, and returns the failures that the reconciler makes of that."""
    ended = {"end_date": at(minute), "updated_at": at(minute)}
    watch.update("task_instance", run | {"task_id": "post"}, state=state, **ended)
    watch.update("dag_run", run, state=run_state or state, **ended)
    outcomes = [
        event(state, minute, task_id="post", error=ERROR, **run),
        event(run_state or state, minute, kind="dag", error=ERROR, **run),
    ]
    return [each for each in outcomes if each.is_failure]


def end(watch, run, minute, state, **options):
    watch.look_at(at(minute), *finish(watch, run, minute, state, **options))


def reasons(watch):
    return [reason for rule, _, reason in watch.alerts() if rule.endswith("_late")]


def sentences(watch):
    """What the alert's page shows."""
    return [each.error for each in watch.beginnings()]


def changes(watch):
    """The sentences that its messages are given after the opening."""
    stored = watch.sql("SELECT body FROM windsock_events WHERE kind = 'condition' ORDER BY id")
    return [each.error for (body,) in stored if not (each := events.CODEC.load(body)).is_failure]


@pytest.fixture(params=[BY_TEN, TASK_BY_TEN], ids=["dag", "task"])
def rule(request):
    return request.param


@pytest.fixture
def watch(watch_with, rule):
    watch = watch_with(rule)
    watch.look_at(START)
    return watch


def test_a_failure_after_the_deadline_resolves_nothing_and_the_message_follows_the_run(watch):
    run = watch.add_run("by_hand", START, "queued", run_type="manual")
    watch.add_task(run, "post")
    watch.look_at(at(60))
    watch.update("dag_run", run, state="running", start_date=at(61))
    watch.update("task_instance", run, state="running", start_date=at(61))
    watch.run_until(at(62))
    end(watch, run, 63, "failed")
    watch.restart()
    watch.run_until(at(65))
    assert reasons(watch) == [None]
    assert sentences(watch) == [f"{MISSED}; it failed at 10:03: {ERROR}"]

    watch.update("dag_run", run, state="running", clear_number=1, queued_at=at(66), end_date=None)
    watch.update("task_instance", run, state="running", try_number=2, end_date=None)
    watch.run_until(at(67))
    assert sentences(watch) == [f"{MISSED}; it is still running."]
    end(watch, run, 68, "success")

    assert watch.messages() == [("opened", at(60)), ("recovered", at(68))]
    assert changes(watch) == [
        f"{MISSED}; it is still running.",
        f"{MISSED}; it failed at 10:03: {ERROR}",
        f"{MISSED}; it is still running.",
        f"{MISSED}; it succeeded at 10:08.",
    ]


def test_a_run_that_failed_before_its_deadline_is_late_until_a_later_one_succeeds(watch):
    end(watch, start(watch, 0), 58, "failed")
    watch.restart()
    watch.look_at(at(59))
    assert watch.alerts() == []
    watch.look_at(at(60))
    assert sentences(watch) == [f"{MISSED}; it failed at 09:58: {ERROR}"]

    end(watch, start(watch, 70), 75, "failed")
    end(watch, start(watch, 80, run_type="backfill"), 85, "success")
    later = start(watch, 90)
    watch.look_at(at(91))
    assert reasons(watch) == [None]
    end(watch, later, 95, "success")
    watch.look_at(at(DAY + 61))

    assert watch.messages() == [("opened", at(60)), ("recovered", at(95))]
    assert "by_hand" not in watch.sql("SELECT body FROM windsock_notes WHERE name = 'failure_log'")[0][0]


def test_a_later_success_before_the_deadline_meets_it(watch):
    end(watch, start(watch, 0), 10, "failed")
    end(watch, start(watch, 20), 30, "success")
    watch.look_at(at(61))

    assert watch.alerts() == []


def test_a_run_for_an_earlier_logical_date_makes_up_for_nothing(watch):
    end(watch, start(watch, 0), 10, "failed")
    old = (at(-DAY), at(-DAY))
    run = watch.add_run("by_hand", at(20), "success", run_type="manual", interval=old, end_date=at(30))
    watch.add_task(run, "post", "success")
    watch.look_at(at(61))

    assert reasons(watch) == [None]


def test_a_clear_before_the_deadline_does_not_move_it(watch_with):
    watch = watch_with({"when": "dag_late", "after": "1h"})
    watch.add_run("by_hand", START, run_type="manual", clear_number=1, queued_at=at(50))
    watch.look_at(at(59))
    watch.look_at(at(60))

    assert watch.messages() == [("opened", at(60))]


@pytest.mark.parametrize("change", ["DELETE FROM dag_run", "UPDATE dag SET is_paused = true"])
def test_a_pause_or_a_deletion_ends_it_quietly_and_for_good(watch, change):
    end(watch, start(watch, 0), 10, "failed")
    watch.look_at(at(60))
    watch.sql(change)
    watch.look_at(at(61))
    watch.sql("UPDATE dag SET is_paused = false")
    watch.look_at(at(62))
    watch.look_at(at(2 * DAY))

    assert reasons(watch) == ["no_longer_applies"]
    assert watch.messages() == [("opened", at(60))]


def test_a_closed_alert_does_not_speak_in_the_present(watch):
    start(watch, 0)
    watch.look_at(at(60))
    watch.sql("UPDATE dag SET is_paused = true")
    watch.look_at(at(61))

    assert sentences(watch) == changes(watch) == [f"{MISSED}; it was still running."]


def test_a_run_that_failed_before_the_install_wakes_nobody(watch_with, rule):
    watch = watch_with(rule, now=at(20))
    failures = finish(watch, start(watch, 0), 10, "failed")
    watch.look_at(at(20))
    watch.look_at(at(21), *failures)  # as from a backlog
    watch.look_at(at(61))

    assert watch.alerts() == []


def test_a_run_that_failed_before_the_upgrade_wakes_nobody_but_the_next_does(watch):
    end(watch, start(watch, 0), 10, "failed")
    # Which leaves what the first release stored: the failure's events, and no log of failures.
    assert watch.sql("DELETE FROM windsock_notes WHERE name = 'failure_log' RETURNING name")
    watch.restart()
    watch.look_at(at(20))
    end(watch, start(watch, 0, "crm_sync"), 30, "failed")
    watch.look_at(at(61))

    assert [dag_id for _, dag_id, _ in watch.alerts()] == ["crm_sync"]


def test_a_run_that_failed_while_no_engine_ran_is_late(watch):
    failures = finish(watch, start(watch, 0), 10, "failed")
    watch.restart()
    watch.look_at(at(3 * DAY), *failures)

    assert reasons(watch) == [None]


@pytest.mark.parametrize(("severity", "is_notified"), [("warning", True), ("critical", False)])
def test_a_receiver_that_knows_of_the_failure_is_notified_again_only_if_it_is_now_more_severe(
    watch_with, rule, severity, is_notified
):
    watch = watch_with(rule, {"when": "task_failed", "severity": severity})
    watch.look_at(START)
    end(watch, start(watch, 0), 10, "failed")
    watch.restart()
    watch.look_at(at(60))

    assert reasons(watch) == [None]
    assert watch.messages() == [("opened", at(10))] + [("opened", at(60))] * is_notified


def test_a_task_that_failed_in_a_run_that_succeeded_is_late(watch_with):
    watch = watch_with(BY_TEN, TASK_BY_TEN)
    watch.look_at(START)
    end(watch, start(watch, 0), 10, "failed", run_state="success")
    watch.look_at(at(60))
    end(watch, start(watch, 70), 75, "failed", run_state="success")
    assert watch.alerts() == [("task_late", "by_hand", None)]

    end(watch, start(watch, 80), 85, "success")

    assert watch.alerts() == [("task_late", "by_hand", "recovered")]


@pytest.mark.parametrize(
    ("state", "changed", "status"),
    [
        ("upstream_failed", 9, "a task upstream of it failed."),
        ("skipped", 10, "its run failed at 09:10: Timed out"),  # by the run's timeout
        ("skipped", 5, None),  # by a branch
    ],
)
def test_a_task_that_a_failure_kept_from_running_is_late_but_not_one_that_was_skipped(
    watch_with, state, changed, status
):
    watch = watch_with(TASK_BY_TEN)
    watch.look_at(START)
    run = watch.add_run("by_hand", START, "failed", run_type="manual", end_date=at(10))
    watch.add_task(run, "post", state, updated_at=at(changed))
    watch.look_at(at(10), event("failed", 10, kind="dag", error="Timed out", **run))
    watch.look_at(at(60))

    assert sentences(watch) == ([f"{MISSED}; {status}"] if status else [])


def test_a_sensor_that_is_queued_for_each_poke_changes_no_message(watch_with):
    watch = watch_with(TASK_BY_TEN)
    post = start(watch, 0) | {"task_id": "post"}
    for minute, state in enumerate(["running", "up_for_reschedule", "scheduled", "queued", "running"], 60):
        watch.update("task_instance", post, state=state)
        watch.look_at(at(minute))

    assert (reasons(watch), changes(watch)) == ([None], [])


@pytest.mark.parametrize("another_comes", [False, True])
def test_a_run_that_ended_one_deadlines_lateness_does_not_meet_the_next(watch, another_comes):
    end(watch, start(watch, -DAY, "consumer", ON_ASSETS), 1, "success")
    watch.look_at(at(60))
    end(watch, start(watch, 180, "consumer", ON_ASSETS), 185, "success")
    watch.restart()
    if another_comes:
        end(watch, start(watch, DAY, "consumer", ON_ASSETS), DAY + 5, "success")
    for minute in (59, 60, 61):
        watch.look_at(at(DAY + minute))

    second = [] if another_comes else [("opened", at(DAY + 60))]
    assert watch.messages() == [("opened", at(60)), ("recovered", at(185)), *second]


def test_a_run_that_comes_late_for_assets_and_fails_leaves_the_deadline_missed(watch):
    end(watch, start(watch, -DAY, "consumer", ON_ASSETS), 1, "success")
    watch.look_at(at(60))
    assert sentences(watch) == [f"{MISSED}; it has not started."]
    end(watch, start(watch, 180, "consumer", ON_ASSETS), 185, "failed")
    assert (reasons(watch), sentences(watch)) == ([None], [f"{MISSED}; it failed at 12:05: {ERROR}"])

    end(watch, start(watch, 200, "consumer", ON_ASSETS), 205, "success")

    assert reasons(watch) == ["recovered"]


@pytest.mark.parametrize("seed", range(3))
def test_a_backtest_finds_what_the_engine_found(watch_with, parsed, seed):
    """Runs overlap, fail, and come late or never. Everything happens on the hour, when the engine looks."""
    hours, choose = 75, random.Random(seed)
    rules = [
        {
            "name": f"{when} {key}",
            "when": when,
            key: value,
            "match": match | {"dag_id": ["by_hand", "consumer"]},
        }
        for when, match in (("dag_late", {}), ("task_late", {"task_id": "post"}))
        for key, value in (("by", "10:00"), ("after", "3h"))
    ]
    watch = watch_with(*rules)
    finish(watch, start(watch, -3 * 60, "consumer", ON_ASSETS), -2 * 60, "success")
    watch.look_at(START)
    endings, outcomes = {}, []
    for hour in range(1, hours):
        for dag_id, run_type, chance in (("by_hand", "manual", 0.25), ("consumer", ON_ASSETS, 0.04)):
            if choose.random() < chance:
                run = start(watch, hour * 60, dag_id, run_type)
                endings.setdefault(hour + choose.choice([1, 1, 2, 3, 5, 20]), []).append(run)
        failures = []
        for run in endings.get(hour, ()):
            state = choose.choice(["success", "success", "failed", "failed", "skipped"])
            run_state = choose.choice(["failed", "failed", "success"]) if state == "failed" else "success"
            failures += finish(watch, run, hour * 60, state, run_state=run_state)
        watch.look_at(at(hour * 60), *failures)
        outcomes += failures
    assert watch.fault() is None

    [(name,)] = watch.sql("SELECT current_database()")
    metadata = Metadata(f"{parsed.database_url.rpartition('/')[0]}/{name}")
    config = parse(str({"rules": rules}), "windsock.yaml", {}, {})
    hindsight = Hindsight(metadata, Graphs(), config.rules, START, START + timedelta(hours=hours))
    found = hindsight.up_to(at((hours - 1) * 60), outcomes)
    metadata.close()

    def outline(conditions):
        """A stored beginning has its latest sentence, so the sentences are compared in what follows it."""
        return sorted(
            (each.at, each.rule, each.dag_id, each.run_id, each.state, "" if each.is_failure else each.error)
            for each in conditions
        )

    stored = watch.sql("SELECT body FROM windsock_events WHERE kind = 'condition'")
    assert outline(found) == outline(events.CODEC.load(body) for (body,) in stored)
    assert {each.state for each in found} == {"failed", "updated", "success", "skipped"}


def fail_repeatedly(watch):
    runs = []
    for minute in range(5):
        runs.append(start(watch, minute))
        end(watch, runs[-1], minute + 0.5, "failed")
    for minute in (60, 60.1, 60.2):
        watch.look_at(at(minute))
    return runs


def test_only_the_latest_failed_run_is_read_again_yet_a_success_ends_all(watch):
    runs = fail_repeatedly(watch)
    assert watch.runs_read_at(at(61)) == {runs[-1]["run_id"]}

    end(watch, start(watch, 62), 63, "success")
    watch.look_at(at(63.1))
    assert reasons(watch) == ["recovered"]
    assert sentences(watch) == [f"{MISSED}; it failed at 09:0{minute}: {ERROR}" for minute in range(5)]


def test_an_earlier_failed_run_is_read_again_once_it_is_cleared(watch):
    first = fail_repeatedly(watch)[0]
    watch.update("dag_run", first, state="running", end_date=None)
    watch.update("task_instance", first | {"task_id": "post"}, state="running", end_date=None)
    watch.look_at(at(61))

    assert changes(watch) == [f"{MISSED}; it is still running."]
    assert len(watch.beginnings()) == 5


def test_an_earlier_failed_run_that_is_marked_successful_is_noticed_within_ten_minutes(watch):
    finish(watch, fail_repeatedly(watch)[0], 61, "success")
    watch.run_until(at(71))

    assert changes(watch) == [f"{MISSED}; it succeeded at 10:01."]
    assert reasons(watch) == [None]
