"""`dag_missed`, `dag_late` and `task_late`, against Airflow's own tables and timetables."""

from datetime import datetime, timedelta, timezone

import pytest

from tests.support.airflow import AIRFLOW_3
from tests.support.timeline import START, at, minutes

MISSED = {"when": "dag_missed", "grace": "15m"}
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def utc(*parts):
    return datetime(*parts, tzinfo=timezone.utc)


def add_scheduled(rig, dag_id, due, every=HOUR, state="success"):
    """A run, and Airflow's note of the next."""
    rig.update("dag", {"dag_id": dag_id}, next_dagrun=due, next_dagrun_create_after=due + every)
    return rig.add_run(dag_id, due, state, interval=(due - every, due))


@pytest.mark.parametrize("since", [utc(2026, 3, 6), utc(2026, 10, 30)], ids=["spring", "autumn"])
def test_a_clock_change_misses_nothing_and_a_withheld_run_is_notified_after_the_grace(rig_with, since):
    rig = rig_with(MISSED, now=since)
    *ordinary, (withheld, _) = rig.timetable("payroll_prep", since, 5)
    for due, interval in ordinary:
        rig.poll_at(due - minutes(16))  # time enough to notify of any run that was expected earlier
        rig.run_until(due)
        rig.add_run("payroll_prep", due, "success", interval=interval)
    rig.poll_at(withheld - minutes(1))
    rig.run_until(withheld + minutes(14))
    assert rig.alerts() == []

    rig.run_until(withheld + minutes(18))

    assert rig.messages() == [("opened", withheld + minutes(15))]
    assert [(each.dag_id, each.run_at) for each in rig.beginnings()] == [("payroll_prep", withheld)]


@pytest.mark.parametrize("dag_id", ["hourly", "preset"])
def test_a_missed_run_says_why_and_recovers_when_a_later_one_starts(rig_with, dag_id):
    rig = rig_with(MISSED, now=at(55))
    add_scheduled(rig, dag_id, at(0), state="running")
    rig.update("dag", {"dag_id": dag_id}, next_dagrun_create_after=None)  # as Airflow 2 does at its limit
    rig.run_until(at(76))
    rig.restart()
    rig.run_until(at(80))
    assert [each.error for each in rig.beginnings()] == [
        "The run due at 2026-03-02 10:00 UTC has not started after 15 minutes:"
        " 1 run still going, and max_active_runs is 1."
    ]

    add_scheduled(rig, dag_id, at(81), state="running")
    rig.run_until(at(82))

    assert rig.alerts() == [("dag_missed", dag_id, "recovered")]


def test_paused_new_unscheduled_and_ended_dags_miss_nothing(rig_with):
    rig = rig_with(MISSED, now=at(115))
    add_scheduled(rig, "hourly", at(0))
    rig.update("dag", {"dag_id": "hourly"}, is_paused=True)
    add_scheduled(rig, "retired", at(0 if AIRFLOW_3 else 60))
    rig.add_run("by_hand", at(0), "success", run_type="manual")
    rig.run_until(at(140))
    rig.update("dag", {"dag_id": "hourly"}, is_paused=False)  # no run is due for the time that it was paused
    rig.run_until(at(170))

    assert rig.alerts() == []


def test_an_airflow_that_was_down_with_windsock_has_the_grace_to_catch_up(rig_with):
    rig = rig_with(MISSED)
    add_scheduled(rig, "hourly", at(0))
    rig.poll_at(at(1))
    rig.poll_at(at(600))
    rig.run_until(at(614))
    assert rig.alerts() == []

    rig.run_until(at(615))

    assert rig.alerts() == [("dag_missed", "hourly", None)]


def test_a_date_that_someone_ran_by_hand_is_not_missed(rig_with):
    rig = rig_with(MISSED, now=at(5))
    _, (first, interval), (second, (taken, _)), (third, (following, _)) = rig.timetable(
        "meter_rollup", at(-40), 4
    )
    rig.add_run("meter_rollup", first, "success", interval=interval)
    rig.add_run("meter_rollup", taken, "success", run_type="manual")
    rig.update("dag", {"dag_id": "meter_rollup"}, next_dagrun=following, next_dagrun_create_after=third)
    rig.poll_at(second - minutes(1))
    rig.run_until(third + minutes(15))

    assert [each.run_at for each in rig.beginnings()] == [third]


@pytest.mark.parametrize("dag_id", ["hourly", "preset"])
def test_a_deleted_run_was_not_missed_but_the_next_can_be(rig_with, dag_id):
    rig = rig_with(MISSED, now=at(-1))
    add_scheduled(rig, dag_id, at(-60))
    rig.update("dag", {"dag_id": dag_id}, next_dagrun_create_after=None)
    rig.poll_at(at(-1))
    run = add_scheduled(rig, dag_id, at(0))
    rig.poll_at(at(58))
    rig.delete("dag_run", **run)
    rig.run_until(at(75))

    assert [each.run_at for each in rig.beginnings()] == [at(60)]


def test_the_run_that_a_new_schedule_makes_for_a_past_time_is_not_late_at_once(rig_with):
    rig = rig_with({"when": "dag_late", "after": "5m"})
    rig.poll_at(START)
    rig.sql(
        "UPDATE serialized_dag SET dag_hash = 'edited', data = replace(data::text, '*/20 *', '0 6')::json"
        " WHERE dag_id = 'meter_rollup'"
    )
    rig.add_run("meter_rollup", at(-180), queued_at=at(1))
    rig.run_until(at(7))

    assert [each.at for each in rig.beginnings()] == [at(6)]


def test_a_late_run_that_was_never_made_is_given_up_with_its_schedule(rig_with):
    rig = rig_with({"when": "dag_late", "after": "1m"}, now=at(59))
    add_scheduled(rig, "hourly", at(0))
    rig.run_until(at(61))
    rig.update("dag", {"dag_id": "hourly"}, next_dagrun=None, next_dagrun_create_after=None)
    rig.run_until(at(62))

    assert rig.alerts() == [("dag_late", "hourly", "no_longer_applies")]


def test_a_file_that_breaks_does_not_bring_back_a_dag_that_left_it_long_ago(rig_with):
    rig = rig_with(MISSED | {"grace": "1m"}, {"when": "import_error", "for": "0s"}, now=at(61))
    for dag_id, parsed_at in (("hourly", at(59)), ("preset", START - 90 * DAY)):
        add_scheduled(rig, dag_id, at(0))
        rig.update("dag", {"dag_id": dag_id}, is_active=False, is_stale=True, last_parsed_time=parsed_at)
    column = "relative_fileloc" if AIRFLOW_3 else "fileloc"
    rig.sql(f"UPDATE import_error SET filename = (SELECT {column} FROM dag WHERE dag_id = 'hourly')")
    rig.poll_at(at(61))
    rig.poll_at(at(62))

    broken, *missed = rig.beginnings()
    assert [each.dag_id for each in missed] == ["hourly"]
    assert "payroll_prep and 2 more DAGs" in broken.error  # producer and retired, but not preset


def test_a_custom_timetable_says_when_a_run_is_due_and_a_faulty_one_costs_no_other_dag(rig_with):
    midnight = utc(2026, 3, 2)
    rig = rig_with(MISSED, {"when": "dag_late", "after": "20m"}, now=at(-70))
    for dag_id in ("morning", "moody"):
        rig.add_run(dag_id, at(-60) - DAY, "success", interval=(midnight - 2 * DAY, midnight - DAY))
        rig.update("dag", {"dag_id": dag_id}, next_dagrun=midnight - DAY, next_dagrun_create_after=at(-60))
    rig.run_until(at(-44))
    run = rig.add_run("morning", at(-60), interval=(midnight - DAY, midnight))
    rig.run_until(at(-35))
    rig.update("dag_run", run, state="success")
    rig.run_until(at(-34))

    assert sorted((each.dag_id, each.rule, each.at) for each in rig.beginnings()) == [
        ("moody", "dag_late", at(-40)),  # by Airflow's own note
        ("moody", "dag_missed", at(-45)),
        ("morning", "dag_late", at(-40)),
        ("morning", "dag_missed", at(-45)),
    ]
    assert [reason for _, dag_id, reason in rig.alerts() if dag_id == "morning"] == ["recovered"] * 2
    assert rig.fault() is None


def test_a_catch_up_of_late_runs_is_one_alert_which_a_pause_ends_without_reminders(rig_with):
    dag = {"dag_id": "meter_rollup"}
    rig = rig_with({"when": "dag_late", "after": "10m", "remind_every": "30m"}, now=at(-1))
    rig.update("dag", dag, is_paused=True)
    rig.run_until(at(0))
    rig.update("dag", dag, is_paused=False)
    runs = [add_scheduled(rig, "meter_rollup", at(-20 * n), minutes(20), "running") for n in range(18)]
    rig.run_until(at(15))
    assert sorted(each.run_id for each in rig.beginnings()) == sorted(run["run_id"] for run in runs)

    rig.update("dag", dag, is_paused=True)
    for minute in (16, 45, 90):
        rig.poll_at(at(minute))

    assert rig.alerts() == [("dag_late", "meter_rollup", "no_longer_applies")]
    assert [kind for kind, _ in rig.messages()] == ["opened"]


@pytest.mark.parametrize("run_is_made", [True, False])
def test_a_task_is_late_by_the_local_clock_before_it_starts_and_until_it_succeeds(rig_with, run_is_made):
    five, seven = utc(2026, 3, 1, 20), utc(2026, 3, 1, 22)  # in Tokyo
    rule = {"when": "task_late", "by": "07:00", "timezone": "Asia/Tokyo", "match": {"task_id": "post"}}
    rig = rig_with(rule, now=seven - minutes(5))
    rig.add_run("ledger_close", five - DAY, "success")
    rig.update("dag", {"dag_id": "ledger_close"}, next_dagrun_create_after=five)

    def make_run():
        run = rig.add_run("ledger_close", five)
        rig.add_task(run, "wait", "running", start_date=five)
        return rig.add_task(run, "post")

    post = run_is_made and make_run()
    rig.run_until(seven + minutes(2))
    post = post or make_run()
    rig.run_until(seven + minutes(4))
    rig.poll_at(seven + minutes(30))
    rig.update("task_instance", post, state="success")
    rig.run_until(seven + minutes(32))

    assert rig.messages() == [("opened", seven), ("recovered", seven + minutes(31))]
    assert [(each.task_id, each.error) for each in rig.beginnings()] == [
        ("post", "Not done by 2026-03-02 07:00 Asia/Tokyo; it succeeded.")
    ]


def test_an_old_run_that_is_cleared_or_backfilled_is_not_late_at_once(rig_with):
    rig = rig_with({"when": "dag_late", "after": "10m", "match": {"dag_id": "by_hand"}})
    rig.add_run("by_hand", START - DAY, clear_number=1, queued_at=START)
    rig.add_run("by_hand", START - 2 * DAY, run_type="backfill")
    rig.run_until(at(12))

    assert [each.at for each in rig.beginnings()] == [at(10)]


def test_a_dag_that_waits_for_assets_is_late_when_no_run_came_in_the_day(rig_with):
    rig = rig_with({"when": "dag_late", "by": "09:05"})
    run_type = "asset_triggered" if AIRFLOW_3 else "dataset_triggered"
    rig.add_run("consumer", START - DAY, "success", run_type=run_type)
    rig.run_until(at(10))
    rig.add_run("consumer", at(10), "success", run_type=run_type)
    rig.run_until(at(12))

    assert rig.messages() == [("opened", at(5)), ("recovered", at(11))]


def test_a_mapped_task_is_late_as_a_whole_until_its_last_index_succeeds(rig_with):
    rig = rig_with({"when": "task_late", "after": "1m", "match": {"task_id": "copy"}})
    run = rig.add_run("producer", START, run_type="manual")
    indexes = [rig.add_task(run, "copy", "running", map_index=index) for index in (0, 1)]
    for minute, index in enumerate(indexes, 2):
        rig.run_until(at(minute))
        rig.update("task_instance", index, state="success")
    rig.run_until(at(4))

    assert len(rig.beginnings()) == 1
    assert rig.messages() == [("opened", at(1)), ("recovered", at(4))]


def test_a_tasks_own_sla_is_its_deadline_where_airflow_has_them(rig_with):
    rig = rig_with({"when": "task_late", "after": "sla"})
    run = rig.add_run("producer", START, run_type="manual")
    rig.add_task(run, "load", "queued")
    rig.add_task(run, "copy")
    rig.run_until(at(22))

    late = sorted((each.task_id, each.at) for each in rig.beginnings())
    assert late == ([] if AIRFLOW_3 else [("load", at(20))])
