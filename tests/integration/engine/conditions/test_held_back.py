"""Runs that Airflow 3.4 holds back on purpose: those of a draining DAG, and those that wait for assets."""

import json

import pytest

from tests.support.timeline import START, at, minutes

pytestmark = pytest.mark.needs_airflow(3, 4)

MISSED = {"when": "dag_missed", "grace": "15m"}
LATE = {"when": "dag_late", "after": "30m"}
PRESET = {"dag_id": "preset"}


def add_scheduled(watch, dag_id, due, state="success", **values):
    """A run of an hourly DAG, and Airflow's note of the next."""
    watch.update("dag", {"dag_id": dag_id}, next_dagrun=due, next_dagrun_create_after=due + minutes(60))
    return watch.add_run(dag_id, due, state, **values)


def queue_update(watch, asset, when):
    """Note an update of this asset for the DAG `gated`, and return its id."""
    [(asset_id,)] = watch.sql(f"SELECT id FROM asset WHERE name = '{asset}'")
    watch.insert("asset_event", asset_id=asset_id, extra={}, timestamp=when)
    [(event_id,)] = watch.sql("SELECT max(id) FROM asset_event")
    queued = {"target_dag_id": "gated", "asset_id": asset_id, "asset_event_id": event_id}
    watch.insert("asset_dag_run_queue", **queued, created_at=when)
    return event_id


def test_a_draining_dag_owes_no_run_but_the_one_that_it_has_can_be_late(watch_with):
    watch = watch_with(MISSED, LATE, now=at(1))
    run = add_scheduled(watch, "preset", START, "running")
    watch.update("dag", PRESET, is_draining=True)
    watch.run_until(at(95))

    assert [(each.rule, each.run_id) for each in watch.beginnings()] == [("dag_late", run["run_id"])]


def test_a_drain_ends_a_missed_run_and_once_cancelled_only_later_runs_are_owed(watch_with):
    watch = watch_with(MISSED, now=at(59))
    add_scheduled(watch, "preset", START, "running")
    watch.run_until(at(76))
    watch.update("dag", PRESET, is_draining=True)
    watch.run_until(at(100))
    assert watch.alerts() == [("dag_missed", "preset", "no_longer_applies")]

    watch.update("dag", PRESET, is_draining=False)
    watch.run_until(at(135))

    assert [(each.run_at, each.at) for each in watch.beginnings()] == [(at(60), at(75)), (at(120), at(135))]


def test_a_pause_after_a_drain_or_a_bulk_request_is_no_automatic_one(watch_with):
    watch = watch_with({"when": "dag_auto_paused"})
    for dag_id in ("crm_sync", "old_demo", "by_hand"):
        watch.update("dag", {"dag_id": dag_id}, is_paused=True, max_consecutive_failed_dag_runs=2)
        watch.insert("log", event="paused", dag_id=dag_id, owner="scheduler", dttm=at(-90))
    watch.insert("log", event="drain_completed", dag_id="old_demo", owner="scheduler", dttm=at(-30))
    entities = [{"dag_id": dag_id, "is_paused": True} for dag_id in ("by_hand", "crm_sync_2")]
    body = json.dumps({"actions": [{"action": "update", "entities": entities}], "method": "PATCH"})
    watch.insert("log", event="bulk_dags", owner="admin", extra=body, dttm=at(-30))
    watch.look_at(START)

    assert watch.alerts() == [("dag_auto_paused", "crm_sync", None)]


@pytest.mark.parametrize("rates", ["ecb", "fed", "boj"], ids=["by name", "by uri", "by alias"])
def test_a_gated_run_is_missed_only_from_when_all_of_its_assets_have_come(watch_with, rates):
    watch = watch_with(MISSED | {"grace": "2m"}, now=at(59))
    watch.sql(
        "INSERT INTO asset_alias_asset (alias_id, asset_id)"
        " SELECT asset_alias.id, asset.id FROM asset_alias, asset WHERE asset.name = 'boj'"
    )
    add_scheduled(watch, "gated", START)
    queue_update(watch, "sales", at(30))
    watch.run_until(at(65))
    for minute in (65, 66):
        queue_update(watch, rates, at(minute))
    watch.run_until(at(68))
    add_scheduled(watch, "gated", at(60), "running")
    watch.delete("asset_dag_run_queue")
    watch.run_until(at(69))

    assert watch.messages() == [("opened", at(67)), ("recovered", at(69))]
    assert [each.error for each in watch.beginnings()] == [
        "The run due at 2026-03-02 10:00 UTC has not started 2 minutes after its assets came."
    ]


def test_a_gated_run_that_stays_queued_is_missed(watch_with):
    watch = watch_with(MISSED, now=at(59))
    add_scheduled(watch, "gated", START)
    watch.run_until(at(70))
    add_scheduled(watch, "gated", at(60), "queued", queued_at=at(70))
    watch.run_until(at(86))

    assert watch.messages() == [("opened", at(85))]


def test_an_update_that_a_run_has_used_calls_for_no_other(watch_with):
    watch = watch_with(MISSED, now=at(59))
    add_scheduled(watch, "gated", START)
    used, _ = (queue_update(watch, asset, at(-5)) for asset in ("sales", "ecb"))
    watch.sql(f"INSERT INTO dagrun_asset_event (dag_run_id, event_id) SELECT id, {used} FROM dag_run")
    watch.run_until(at(80))

    assert (watch.alerts(), watch.fault()) == ([], None)


def test_deleting_the_queued_updates_of_a_missed_run_is_no_recovery(watch_with):
    watch = watch_with(MISSED, now=at(59))
    add_scheduled(watch, "gated", START)
    for asset in ("sales", "ecb"):
        queue_update(watch, asset, at(30))
    watch.run_until(at(75))
    watch.delete("asset_dag_run_queue")
    watch.run_until(at(76))

    assert watch.alerts() == [("dag_missed", "gated", "no_longer_applies")]


def test_a_deadline_holds_while_a_run_waits_for_its_assets(watch_with):
    watch = watch_with(MISSED, {"when": "task_late", "by": "10:20"}, now=at(59))
    add_scheduled(watch, "gated", START)
    watch.run_until(at(81))

    assert [(each.rule, each.error) for each in watch.beginnings()] == [
        ("task_late", "Not done by 2026-03-02 10:20 UTC; it is waiting for its assets.")
    ]
