"""Odd rows, texts and clock steps, through the real reconciler, engine and store."""

import random
from datetime import datetime, timedelta, timezone
from itertools import count

import pytest

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.engine.loop import Engine
from airflow_windsock.host.db import tables as airflows
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.reconciler import scanning
from airflow_windsock.reconciler.scanning import Reconciler
from airflow_windsock.store import key_values, tables, time_repairs
from tests.support.reconciler_rig import ReconcilerRig
from tests.support.rig import NoAirflow, Rig
from tests.support.timeline import START

CONFIG = """
retention: 1d
receivers: {team: {console: }}
rules:
  - {name: tasks, when: task_failed, notify: team, remind_every: 1h}
  - {name: runs, when: dag_failed, notify: team, threshold: 2, within: 1h}
"""
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
ODD_TIMES = [
    datetime.max.replace(tzinfo=timezone.utc),
    datetime(9999, 12, 31, tzinfo=timezone.utc),
    datetime(2099, 1, 1, tzinfo=timezone.utc),
    datetime(1970, 1, 1, tzinfo=timezone.utc),
    datetime.min.replace(tzinfo=timezone.utc),
]
ODD_TEXTS = ["isn\u2019t", "💥", "a\0b", "\udcff", "%s {0} \\", "\u202e\n\x1b[2J", "é" * 250, " "]
ODD_DURATIONS = [float("inf"), -1.0, 1e300, 0.0]


class World(Rig):
    """Airflow goes by `true_now`, and the engine's clock is wrong by `skew`."""

    def __init__(self, store, folder, began_at=START):
        self.deployment = ReconcilerRig(f"sqlite:///{folder / 'airflow.db'}")
        self.true_now = self._began_at = began_at
        self.skew = timedelta(0)
        self._ids = count(1)
        super().__init__(store, CONFIG)

    def restart(self):
        def source(known):
            return Reconciler(Metadata(self.deployment.url), known, NoAirflow().base_url)

        self.engine = Engine(self.lease, source, NoAirflow(), self.clock, self._began_at)

    def clock(self):
        return self.true_now + self.skew

    def run(self, passes=1, every=timedelta(seconds=5)):
        for _ in range(passes):
            self.true_now += every
            self.engine.tick(self.config)
            self.engine.delivery_worker.wait(30)

    def end_task(self, state="failed", run=None, **task):
        """In a new run of a new DAG, whose id it returns."""
        number, now = next(self._ids), self.true_now
        names = {"dag_id": f"dag_{number}", "run_id": (run or {}).get("run_id", "r")}
        times = {"start_date": now - MINUTE, "end_date": now, "updated_at": now}
        self.deployment.add(airflows.dag, dag_id=names["dag_id"], is_stale=False, last_parsed_time=now)
        row = {"id": number, "state": state, "run_type": "manual", "clear_number": 0, "run_after": now}
        self.deployment.add(airflows.dag_run, **names | times | row | (run or {}))
        row = {"task_id": "load", "state": state, "map_index": -1, "try_number": 1, "max_tries": 0}
        self.deployment.add(airflows.task_instance, **names | times | row | task)
        return names["dag_id"]

    def notifications(self, dag_id):
        """How many openings of the DAG's task were delivered, by themselves or in a digest."""
        sent = {row.message_id for row in self.rows(tables.outbox) if row.status == "sent"}
        ids = dict.fromkeys(row.message_id for row in self.rows(tables.outbox))
        found = 0
        for message in (each.message for id_, each in zip(ids, self.notified(), strict=True) if id_ in sent):
            if message.kind == "digest":
                found += any(dag_id in group.names and group.failures for group in message.groups)
            elif message.kind == "opened" and not message.silent:
                found += message.heading.labels.get("dag_id") == dag_id
        return found

    def faults(self):
        return [step.fault for step in self.engine.steps if step.fault]


def odd_time(world, pick):
    """Returns, as the others do, the DAG of a failure that must be notified too."""
    column, state = pick(["start_date", "end_date", "queued_dttm"]), pick(["failed", "success"])
    dag_id = world.end_task(state, **{column: pick(ODD_TIMES)})
    return dag_id if state == "failed" else None


def odd_run(world, pick):
    column = pick(["start_date", "end_date", "run_after", "logical_date", "queued_at"])
    return world.end_task(run={column: pick(ODD_TIMES)})


def odd_number(world, pick):
    numbers = [{"duration": pick(ODD_DURATIONS)}, {"map_index": 2**31 - 1}, {"max_tries": None}]
    return world.end_task(**pick(numbers))


def odd_label(world, pick):
    text = pick([text for text in ODD_TEXTS if text != "\udcff"])  # which no database holds
    if pick([True, False]):
        return world.end_task(run={"run_id": text})
    return world.end_task(**{pick(["task_id", "pool", "queue", "operator"]): text})


def odd_snapshot(world, pick):
    dag_id = world.end_task()
    if pick([True, False]):
        world.run()  # so that it comes after its event
    world.now, at = world.true_now, pick([world.true_now, world.true_now, *ODD_TIMES])
    kind = pick([{"kind": "task", "task_id": "load"}, {"kind": "dag"}])
    error = {"error": pick(ODD_TEXTS), "error_type": "KeyError", "cause": "exception"}
    world.hand_over(Snapshot(dag_id=dag_id, run_id="r", at=at, **kind, **error))
    return dag_id


def clock_step(world, pick):
    world.skew = pick([2 * MINUTE, HOUR, 2 * DAY, 4000 * DAY, -2 * MINUTE, -HOUR, -2 * DAY])
    world.end_task()
    world.run(2)
    world.skew = timedelta(0)


def restart(world, _pick):
    world.restart()


ODDITIES = [odd_time, odd_time, odd_run, odd_number, odd_label, odd_snapshot, clock_step, clock_step, restart]


@pytest.mark.parametrize(
    ("store_url", "seed"),
    [("sqlite", 0), ("sqlite", 1), ("postgres", 2), ("mysql", 3)],
    indirect=["store_url"],
)
def test_an_ordinary_failure_is_notified_once_after_anything_odd(store, seed, tmp_path, monkeypatch):
    world, pick = World(store, tmp_path), random.Random(seed).choice
    on_server = not str(store).startswith("sqlite")
    monkeypatch.setattr(time_repairs, "server_time", lambda _db: world.true_now if on_server else None)
    world.run(every=3 * DAY)

    for number in range(20):
        oddity = pick(ODDITIES)
        odd = oddity(world, pick)
        world.run()
        ordinary = world.end_task()
        world.run()
        world.run(every=6 * MINUTE)  # for a digest

        assert world.faults() == [], (number, oddity)
        assert [world.notifications(each) for each in (ordinary, odd or ordinary)] == [1, 1], (number, oddity)


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_a_failure_with_a_placeholder_for_its_end_is_dated_by_its_last_change_and_counted_once(
    store, tmp_path
):
    world = World(store, tmp_path)
    for time in ODD_TIMES:
        world.end_task(end_date=time, run={"end_date": time})
    world.run()
    assert [row.at for row in world.rows(tables.events)] == [START] * 2 * len(ODD_TIMES)

    world.run(4, every=30 * DAY)  # they expire and are pruned
    assert world.rows(tables.events) == []
    assert {row.total for row in world.rows(tables.outcomes)} == {1}


def test_a_clock_that_is_ahead_for_a_while_loses_no_failure(store, tmp_path):
    world = World(store, tmp_path, wall_clock() - MINUTE)
    before = world.end_task()
    world.run()
    world.skew = 40 * DAY
    world.run()
    world.skew = timedelta(0)
    after = world.end_task()
    world.run(2)

    assert world.notifications(after) == 1
    assert world.notifications(before) <= 1  # on SQLite its message has been pruned


@pytest.mark.parametrize("store_url", ["postgres", "mysql"], indirect=True)
def test_a_clock_that_is_ahead_of_the_servers_prunes_and_misses_nothing(store, tmp_path):
    world = World(store, tmp_path, wall_clock() - MINUTE)
    world.end_task("success")
    world.run()
    world.skew = 40 * DAY
    world.run()
    world.true_now = wall_clock() - timedelta(seconds=5)
    meanwhile = world.end_task()
    world.run(2)

    assert world.notifications(meanwhile) == 1
    assert [row.state for row in world.rows(tables.events)] == ["success"] * 2 + ["failed"] * 2


def test_what_the_first_release_dropped_behind_a_mark_in_the_future_is_notified(store, tmp_path):
    world = World(store, tmp_path, wall_clock() - 3 * HOUR)
    counted = world.end_task()
    world.run()
    dropped = world.end_task()
    world.true_now += 2 * HOUR
    with store.writing() as db:
        key_values.PRUNED_UNTIL.put(db, world.true_now + 10 * DAY)
        key_values.POSITION.put(db, dict.fromkeys(["read_until", "swept_until"], world.true_now.isoformat()))
    world.restart()
    world.run()

    assert (world.notifications(counted), world.notifications(dropped)) == (1, 1)


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_each_scan_stores_a_bounded_part_of_a_storm(store, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_EVENTS", 4)
    world = World(store, tmp_path)
    for _ in range(5):
        world.end_task()

    stored = []
    for _ in range(3):
        world.restart()
        world.run()
        stored.append(len(world.rows(tables.events)))

    assert stored == [4, 8, 10]
