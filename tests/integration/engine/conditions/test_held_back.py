"""Runs that Airflow 3.4 holds back on purpose: those of a draining DAG, and those that wait for assets."""

import json

import pytest

from tests.support.timeline import START, at, minutes

pytestmark = pytest.mark.needs_airflow(3, 4)

MISSED = {"when": "dag_missed", "grace": "15m"}
LATE = {"when": "dag_late", "after": "30m"}
PRESET = {"dag_id": "preset"}


def add_scheduled(rig, dag_id, due, state="success", **values):
    """A run of an hourly DAG, and Airflow's note of the next."""
    rig.update("dag", {"dag_id": dag_id}, next_dagrun=due, next_dagrun_create_after=due + minutes(60))
    return rig.add_run(dag_id, due, state, **values)


def queue_update(rig, asset, when):
    """Note an update of this asset for the DAG `gated`, and return its id."""
    [(asset_id,)] = rig.sql(f"SELECT id FROM asset WHERE name = '{asset}'")
    rig.insert("asset_event", asset_id=asset_id, extra={}, timestamp=when)
    [(event_id,)] = rig.sql("SELECT max(id) FROM asset_event")
    queued = {"target_dag_id": "gated", "asset_id": asset_id, "asset_event_id": event_id}
    rig.insert("asset_dag_run_queue", **queued, created_at=when)
    return event_id


def test_a_draining_dag_misses_no_run_but_the_one_that_it_has_can_be_late(rig_with):
    rig = rig_with(MISSED, LATE, now=at(1))
    run = add_scheduled(rig, "preset", START, "running")
    rig.update("dag", PRESET, is_draining=True)
    rig.run_until(at(95))

    assert [(each.rule, each.run_id) for each in rig.beginnings()] == [("dag_late", run["run_id"])]


def test_a_drain_ends_a_missed_run_and_once_cancelled_only_later_runs_are_due(rig_with):
    rig = rig_with(MISSED, now=at(59))
    add_scheduled(rig, "preset", START, "running")
    rig.run_until(at(76))
    rig.update("dag", PRESET, is_draining=True)
    rig.run_until(at(100))
    assert rig.alerts() == [("dag_missed", "preset", "no_longer_applies")]

    rig.update("dag", PRESET, is_draining=False)
    rig.run_until(at(135))

    assert [(each.run_at, each.at) for each in rig.beginnings()] == [(at(60), at(75)), (at(120), at(135))]


def test_a_pause_after_a_drain_or_a_bulk_request_is_no_automatic_one(rig_with):
    rig = rig_with({"when": "dag_auto_paused"})
    for dag_id in ("crm_sync", "old_demo", "by_hand"):
        rig.update("dag", {"dag_id": dag_id}, is_paused=True, max_consecutive_failed_dag_runs=2)
        rig.insert("log", event="paused", dag_id=dag_id, owner="scheduler", dttm=at(-90))
    rig.insert("log", event="drain_completed", dag_id="old_demo", owner="scheduler", dttm=at(-30))
    entities = [{"dag_id": dag_id, "is_paused": True} for dag_id in ("by_hand", "crm_sync_2")]
    body = json.dumps({"actions": [{"action": "update", "entities": entities}], "method": "PATCH"})
    rig.insert("log", event="bulk_dags", owner="admin", extra=body, dttm=at(-30))
    rig.poll_at(START)

    assert rig.alerts() == [("dag_auto_paused", "crm_sync", None)]


@pytest.mark.parametrize("rates", ["ecb", "fed", "boj"], ids=["by name", "by uri", "by alias"])
def test_a_gated_run_is_missed_only_from_when_all_of_its_assets_have_come(rig_with, rates):
    rig = rig_with(MISSED | {"grace": "2m"}, now=at(59))
    rig.sql(
        "INSERT INTO asset_alias_asset (alias_id, asset_id)"
        " SELECT asset_alias.id, asset.id FROM asset_alias, asset WHERE asset.name = 'boj'"
    )
    add_scheduled(rig, "gated", START)
    queue_update(rig, "sales", at(30))
    rig.run_until(at(65))
    for minute in (65, 66):
        queue_update(rig, rates, at(minute))
    rig.run_until(at(68))
    add_scheduled(rig, "gated", at(60), "running")
    rig.delete("asset_dag_run_queue")
    rig.run_until(at(69))

    assert rig.messages() == [("opened", at(67)), ("recovered", at(69))]
    assert [each.error for each in rig.beginnings()] == [
        "The run due at 2026-03-02 10:00 UTC has not started 2 minutes after its assets came."
    ]


def test_a_gated_run_that_stays_queued_is_missed(rig_with):
    rig = rig_with(MISSED, now=at(59))
    add_scheduled(rig, "gated", START)
    rig.run_until(at(70))
    add_scheduled(rig, "gated", at(60), "queued", queued_at=at(70))
    rig.run_until(at(86))

    assert rig.messages() == [("opened", at(85))]


def test_an_update_that_a_run_has_used_calls_for_no_other(rig_with):
    rig = rig_with(MISSED, now=at(59))
    add_scheduled(rig, "gated", START)
    used, _ = (queue_update(rig, asset, at(-5)) for asset in ("sales", "ecb"))
    rig.sql(f"INSERT INTO dagrun_asset_event (dag_run_id, event_id) SELECT id, {used} FROM dag_run")
    rig.run_until(at(80))

    assert (rig.alerts(), rig.fault()) == ([], None)


def test_deleting_the_queued_updates_of_a_missed_run_is_no_recovery(rig_with):
    rig = rig_with(MISSED, now=at(59))
    add_scheduled(rig, "gated", START)
    for asset in ("sales", "ecb"):
        queue_update(rig, asset, at(30))
    rig.run_until(at(75))
    rig.delete("asset_dag_run_queue")
    rig.run_until(at(76))

    assert rig.alerts() == [("dag_missed", "gated", "no_longer_applies")]


def test_a_deadline_holds_while_a_run_waits_for_its_assets(rig_with):
    rig = rig_with(MISSED, {"when": "task_late", "by": "10:20"}, now=at(59))
    add_scheduled(rig, "gated", START)
    rig.run_until(at(81))

    assert [(each.rule, each.error) for each in rig.beginnings()] == [
        ("task_late", "Not done by 2026-03-02 10:20 UTC; it is waiting for its assets.")
    ]
