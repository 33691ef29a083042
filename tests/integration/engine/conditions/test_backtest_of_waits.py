"""`backtest` finds the missed runs, stuck tasks, pauses, stale assets and outages that an engine found."""

import pytest

from airflow_windsock.store import events
from tests.support.airflow import AIRFLOW_3
from tests.support.timeline import START, at, minute_of


def outline(conditions):
    """A stored beginning has its latest sentence, so the sentences are compared in the endings."""
    return sorted(
        (minute_of(e.at), e.state, e.rule, e.dag_id, e.task_id, e.asset, e.owners, e.is_failure or e.error)
        for e in conditions
    )


def agreed(rig, until):
    """Checks that a backtest finds what the engine stored, and returns the minutes and states of that."""
    assert rig.fault() is None
    stored = rig.sql("SELECT body FROM windsock_events WHERE kind = 'condition'")
    found = outline(rig.backtest(START, at(until)))
    assert found == outline(events.CODEC.load(body) for (body,) in stored)
    return [each[:2] for each in found]


def test_runs_that_start_late_or_never_are_missed_but_not_those_of_a_pause(rig_with):
    rig = rig_with({"when": "dag_missed", "grace": "6m", "match": {"dag_id": "meter_rollup"}})
    intervals = dict(rig.timetable("meter_rollup", at(-80), 14))
    where = {"dag_id": "meter_rollup"}

    def start(due, minute):
        times = {"queued_at": at(minute), "start_date": at(minute), "end_date": at(minute)}
        rig.add_run("meter_rollup", at(due), "success", interval=intervals[at(due)], **times)

    for due in (-40, -20, 0):
        start(due, due)
    rig.update("dag", where, is_paused=False, next_dagrun=at(0), next_dagrun_create_after=at(20))
    dues = {30: 20, 60: 60, 100: 100}  # by the minute of the start; 40 and 80 are never made
    for minute in range(0, 130, 2):
        if minute in (70, 90):
            rig.update("dag", where, is_paused=minute == 70)
            rig.insert("log", event="paused", owner="ana", dttm=at(minute), **where)
        if minute in dues:
            start(dues[minute], minute)
            rig.update("dag", where, next_dagrun_create_after=at(dues[minute] + 20))
        rig.poll_at(at(minute))

    assert agreed(rig, 129) == [
        (26, "failed"),
        (30, "success"),
        (46, "failed"),
        (60, "success"),
        (126, "failed"),
    ]


def test_a_wait_in_the_queue_ends_with_a_start_or_a_failure_or_goes_on(rig_with):
    rig = rig_with({"when": "task_stuck", "for": "4m"})
    run = rig.add_run("producer", START, run_type="manual")
    quick, slow, lost, _ = (
        rig.add_task(run, "copy", "queued", map_index=n, queued_dttm=START) for n in range(4)
    )
    changes = {
        2: (quick, {"state": "running", "start_date": at(2)}),
        6: (slow, {"state": "running", "start_date": at(6)}),
        8: (lost, {"state": "failed", "end_date": at(8)}),
    }
    for minute in range(0, 12, 2):
        if minute in changes:
            rig.update("task_instance", changes[minute][0], updated_at=at(minute), **changes[minute][1])
        rig.poll_at(at(minute))

    assert agreed(rig, 11) == [(4, "failed")] * 3 + [(6, "success"), (8, "skipped")]


@pytest.mark.skipif(not AIRFLOW_3, reason="Airflow 2 does not record when a task was scheduled")
def test_a_wait_for_a_pool_lasts_through_the_queue(rig_with):
    rig = rig_with({"when": "task_stuck", "for": "4m"})
    task = rig.add_task(
        rig.add_run("by_hand", START, run_type="manual"), "wait", "scheduled", scheduled_dttm=START
    )
    changes = {6: {"state": "queued", "queued_dttm": at(6)}, 8: {"state": "running", "start_date": at(8)}}
    for minute in range(0, 12, 2):
        if minute in changes:
            rig.update("task_instance", task, **changes[minute])
        rig.poll_at(at(minute))

    assert agreed(rig, 11) == [(4, "failed"), (8, "success")]


def test_a_pause_by_airflow_ends_in_the_log_or_with_the_next_run(rig_with):
    rig = rig_with({"when": "dag_auto_paused"})
    where = {"dag_id": "crm_sync"}
    rig.poll_at(START)
    for minute, paused, owner in (
        (1, True, "scheduler"),
        (2, False, "ana"),
        (3, True, "ana"),
        (4, False, "ana"),
        (5, True, "scheduler"),
    ):
        rig.update("dag", where, is_paused=paused)
        rig.insert("log", event="paused", owner=owner, dttm=at(minute), **where)
        rig.poll_at(at(minute))
    rig.update("dag", where, is_paused=False)
    rig.add_run("crm_sync", at(6), run_type="manual")
    rig.poll_at(at(6))

    assert agreed(rig, 7) == [(1, "failed"), (2, "success"), (5, "failed"), (6, "success")]


def test_an_asset_is_stale_in_each_long_gap_between_its_updates(rig_with):
    rig = rig_with({"when": "asset_stale", "for": "4m"})
    table = "asset" if AIRFLOW_3 else "dataset"
    [(id_,)] = rig.sql(f"SELECT id FROM {table} WHERE uri = 's3://lake/orders'")
    for minute in (-30, *range(0, 20, 2)):
        if minute in (-30, 2, 4, 12):
            rig.insert(f"{table}_event", **{f"{table}_id": id_}, extra={}, timestamp=at(minute))
        if minute >= 0:
            rig.poll_at(at(minute))

    assert agreed(rig, 19) == [(0, "failed"), (2, "success"), (8, "failed"), (12, "success"), (16, "failed")]


def test_a_scheduler_is_down_while_none_of_its_processes_has_a_heartbeat(rig_with):
    rig = rig_with({"when": "scheduler_down", "for": "4m"})
    rig.insert("job", job_type="TriggererJob", start_date=at(-9000), latest_heartbeat=at(-8000))
    for minute in range(0, 26, 2):
        for id_, (first, last) in enumerate([(0, 8), (2, 2), (10, 12), (20, 24)], 100):
            if minute == first:
                rig.insert("job", id=id_, job_type="SchedulerJob", start_date=at(minute))
            if first <= minute <= last:
                rig.update("job", {"id": id_}, latest_heartbeat=at(minute))
        rig.poll_at(at(minute))

    assert agreed(rig, 25) == [(16, "failed"), (20, "success")]
