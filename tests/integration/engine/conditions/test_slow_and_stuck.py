"""`dag_slow`, `task_slow` and `task_stuck`, and what holds for the occurrences of every kind."""

import uuid

import pytest

from tests.support.scrape import Scrape
from tests.support.timeline import START, at, failed, minutes

SLOW = {"when": "dag_slow", "longer_than": "6h"}


@pytest.fixture
def slow(rig_with):
    """A rig that has notified of a run which has been going for 26 hours."""
    rig = rig_with(SLOW)
    rig.add_run("by_hand", at(-26 * 60), run_type="manual")
    rig.poll_at(START)
    return rig


def test_a_run_of_26_hours_is_measured_and_reported_as_that(slow):
    assert Scrape(slow.metrics()).total("windsock_dag_run_age_seconds", dag_id="by_hand") == 93_600
    (event,) = slow.beginnings()
    assert event.error == "Still running after 26 hours; the limit is 6 hours."
    assert (event.owners, event.tags) == (("data",), ("prod",))
    assert event.context.url.startswith("https://airflow.example.com/dags/by_hand/")


def test_a_slow_run_is_open_for_as_long_as_it_runs(rig_with):
    rig = rig_with(SLOW)
    run = rig.add_run("by_hand", START, run_type="manual")
    for hour in (5, 7, 24, 25, 26, 24 * 40):
        rig.poll_at(at(hour * 60))
    assert rig.messages() == [("opened", at(7 * 60))]
    assert rig.alerts() == [("dag_slow", "by_hand", None)]

    rig.update("dag_run", run, state="success")
    rig.poll_at(at(24 * 41 * 60))

    assert rig.alerts() == [("dag_slow", "by_hand", "recovered")]
    assert Scrape(rig.metrics()).samples("windsock_dag_run_age_seconds") == []


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE dag_run SET state = 'failed'",
        "DELETE FROM dag_run",
        "UPDATE dag SET is_paused = true",
    ],
)
def test_only_a_success_is_a_recovery(slow, change):
    slow.sql(change)
    slow.run_until(at(2))

    assert slow.alerts() == [("dag_slow", "by_hand", "no_longer_applies")]
    assert slow.messages() == [("opened", START)]


def test_a_restart_or_a_new_severity_notifies_nothing_twice(slow):
    slow.restart()
    slow.run_until(at(2))
    slow.configure([SLOW | {"severity": "critical"}])
    slow.run_until(at(4))

    assert len(slow.beginnings()) == 1
    assert slow.messages() == [("opened", START)]


def test_an_alert_closed_by_hand_stays_closed_for_that_occurrence(slow):
    slow.close_by_hand()
    slow.run_until(at(3))

    assert slow.alerts() == [("dag_slow", "by_hand", "by_hand")]


@pytest.mark.parametrize("edit", [{"longer_than": "2d"}, {"exclude": {"tag": "prod"}}])
def test_an_edit_that_lets_it_pass_is_no_recovery(slow, edit):
    slow.configure([SLOW | edit])
    slow.run_until(at(1))

    assert slow.alerts() == [("dag_slow", "by_hand", "no_longer_applies")]


def test_an_unreadable_airflow_resolves_nothing(slow):
    slow.sql("ALTER TABLE dag_run RENAME TO away")
    slow.run_until(at(3))
    assert slow.fault().startswith("Cannot check conditions: UndefinedTable")

    slow.sql("ALTER TABLE away RENAME TO dag_run")
    slow.run_until(at(5))

    assert (slow.alerts(), slow.fault()) == ([("dag_slow", "by_hand", None)], None)
    assert len(slow.beginnings()) == 1


def test_a_faulty_evaluator_shows_in_the_status_and_stops_no_other_rule(rig_with):
    rig = rig_with({"when": "import_error"}, {"when": "scheduler_down"}, SLOW, {"when": "task_failed"})
    rig.add_run("by_hand", at(-600), run_type="manual")
    rig.sql("ALTER TABLE job RENAME TO away")
    rig.poll_at(START, failed(0, dag_id="hourly"))

    assert sorted(rig.alerts()) == [("dag_slow", "by_hand", None), ("task_failed", "hourly", None)]
    assert rig.fault().startswith('Cannot check rule "scheduler_down": UndefinedTable')


def test_a_violation_that_was_over_before_the_install_is_not_notified(rig_with):
    rig = rig_with(SLOW, {"when": "dag_late", "after": "1h"}, {"when": "task_slow", "longer_than": "1h"})
    run = rig.add_run("by_hand", at(-600), "success", run_type="manual", end_date=at(-1))
    rig.add_task(run, "wait", "success", start_date=at(-600), end_date=at(-1))
    rig.run_until(at(2))

    assert rig.alerts() == []


def test_the_time_in_which_a_dag_was_paused_makes_nothing_slow_or_stuck(rig_with):
    limits = {"dag_slow": "longer_than", "task_slow": "longer_than", "task_stuck": "for"}
    rig = rig_with(*({"when": when, key: "3m"} for when, key in limits.items()))
    rig.update("dag", {"dag_id": "by_hand"}, is_paused=True)
    run = rig.add_run("by_hand", START, run_type="manual")
    rig.add_task(run, "wait", "up_for_reschedule", start_date=START)
    rig.add_task(run, "post", "scheduled")
    rig.run_until(at(5))
    rig.update("dag", {"dag_id": "by_hand"}, is_paused=False)
    rig.run_until(at(10))

    began = {each.rule: each.at for each in rig.beginnings()}
    assert began == {"task_stuck": at(9), "dag_slow": at(10), "task_slow": at(10)}


def test_a_task_that_waits_for_a_person_is_still_slow(rig_with):
    rig = rig_with({"when": "task_slow", "longer_than": "1h"})
    task = rig.add_task(rig.add_run("by_hand", at(-90)), "wait", "running", start_date=at(-90))
    rig.poll_at(START)
    rig.update("task_instance", task, state="awaiting_input")
    rig.poll_at(at(1))

    assert rig.alerts() == [("task_slow", "by_hand", None)]


def test_a_multiple_is_of_the_median_of_enough_recent_successes(rig_with):
    rig = rig_with({"when": "dag_slow", "longer_than": "3x"}, {"when": "task_slow", "longer_than": "3x"})
    for dag_id, durations in (("by_hand", (1, 4, 4, 4, 300)), ("crm_sync", (1, 1))):
        for day, duration in enumerate(durations, 1):
            start = at(-1440 * day)
            run = rig.add_run(dag_id, start, "success", run_type="manual", end_date=start + minutes(duration))
            rig.add_task(run, "wait", "success", start_date=start, end_date=start + minutes(duration / 2))
        rig.add_task(rig.add_run(dag_id, START, run_type="manual"), "wait", "deferred", start_date=START)
    rig.run_until(at(15))

    assert [(each.dag_id, each.error) for each in rig.beginnings()] == [
        ("by_hand", "Still running after 7 minutes; the limit is 3 times its recent median of 2 minutes."),
        ("by_hand", "Still running after 13 minutes; the limit is 3 times its recent median of 4 minutes."),
    ]


def test_a_stuck_task_names_its_pool_or_queue_and_recovers_when_it_runs(rig_with):
    rig = rig_with({"when": "task_stuck", "for": "5m", "per": ["task_id"]})
    run = rig.add_run("by_hand", START, run_type="manual")
    wait = rig.add_task(run, "wait", "scheduled", pool="warehouse")
    post = rig.add_task(run, "post", "queued", queue="gpu", queued_dttm=at(2))
    rig.poll_at(START)
    rig.run_until(at(8))
    rig.update("task_instance", wait, state="running")
    rig.update("task_instance", post, state="failed")
    rig.run_until(at(9))

    assert [each.error for each in rig.beginnings()] == [
        "Still scheduled after 5 minutes, in the pool warehouse.",
        "Still queued after 5 minutes, in the queue gpu.",
    ]
    assert rig.alerts() == [
        ("task_stuck", "wait", "recovered"),
        ("task_stuck", "post", "no_longer_applies"),
    ]


def test_a_sensor_in_reschedule_mode_is_slow_from_its_first_poke_and_so_is_its_median(rig_with):
    rig = rig_with({"when": "task_slow", "longer_than": "2x"})
    for day, state in ((3, "success"), (2, "success"), (1, "success"), (0, "up_for_reschedule")):
        first, last, id_ = at(-1440 * day), at(-1440 * day + 5), str(uuid.uuid4())
        ended = {"state": "success", "end_date": last} if day else {}
        run = rig.add_run("by_hand", first, run_type="manual", **ended)
        task = rig.add_task(run, "wait", state, id=id_, start_date=last, end_date=last)
        for poke in (first, last):
            times = dict.fromkeys(("start_date", "end_date", "reschedule_date"), poke)
            rig.insert("task_reschedule", **task, **times, ti_id=id_, try_number=1, duration=0)
    rig.run_until(at(12))

    assert [each.error for each in rig.beginnings()] == [
        "Still running after 11 minutes; the limit is 2 times its recent median of 5 minutes."
    ]


def test_a_stale_asset_names_its_last_update_and_its_producer(rig_with):
    rig = rig_with({"when": "asset_stale", "for": "1h"})
    for kind in ("asset", "dataset"):
        rig.insert(f"{kind}_event", **{f"{kind}_id": 1}, timestamp=at(-90), extra={})
    rig.poll_at(START)

    assert [each.error for each in rig.beginnings() if each.asset == "s3://lake/orders"] == [
        "No update for 1 hour 30 minutes, since 2026-03-02 07:30 UTC; the limit is 1 hour."
        " It is produced by producer."
    ]
