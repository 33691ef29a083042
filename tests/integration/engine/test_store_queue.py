"""The order in which many lanes get to write, and what one lane's error means for the others."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event as Signal
from threading import current_thread

import pytest

from airflow_windsock.engine.store_queue import WRITES_AT_ONCE, StoreQueue
from airflow_windsock.store import counters, outbox, tables
from airflow_windsock.store.leases import LeaderElector, LeaseLostError
from airflow_windsock.store.outbox import Lane
from tests.support.rig import Rig
from tests.support.timeline import failed, succeeded
from tests.support.waiting import wait_for

LANES = [Lane(f"team_{number}", "console") for number in range(2 * WRITES_AT_ONCE + 1)]


@pytest.fixture
def lease(sqlite_store):
    return LeaderElector(sqlite_store).try_acquire()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(len(LANES) + 2) as pool:
        yield pool


@contextmanager
def held_up(queue, pool):
    """Gives a function that queues a write. None is applied before the block ends."""
    entered, released = Signal(), Signal()

    def add(*arguments):
        before, outcome = len(queue._waiting), pool.submit(queue.write, *arguments)
        wait_for(lambda: len(queue._waiting) > before, "the write to be queued", interval=0.001)
        return outcome

    pool.submit(queue.write, lambda db: entered.set() or released.wait(30))
    assert entered.wait(30)
    try:
        yield add
    finally:
        released.set()


def test_results_go_first_then_critical_lanes_then_the_longest_waiting(lease, pool):
    queue, order = StoreQueue(lease), []
    with held_up(queue, pool) as add:
        outcomes = [add(lambda db, lane=lane: order.append(lane), lane) for lane in [*LANES, None]]
        queue.critical_lanes = {LANES[-1]}
    for outcome in outcomes:
        outcome.result(30)

    assert order == [None, LANES[-1], *LANES[:-1]]


def test_the_longest_waiting_gets_its_turn_among_critical_lanes(lease, pool):
    queue, order = StoreQueue(lease), []
    queue.critical_lanes = LANES[1:]
    with held_up(queue, pool) as add:
        outcomes = [add(lambda db, lane=lane: order.append(lane), lane) for lane in LANES]
    for outcome in outcomes:
        outcome.result(30)

    assert order.index(LANES[0]) == WRITES_AT_ONCE - 1


def test_a_transaction_has_several_writes_and_no_more_than_its_limit(lease, pool):
    with held_up(StoreQueue(lease), pool) as add:
        beats = [add(lambda db: db.execute(tables.lease.select()).one().beat, lane) for lane in LANES]
    first = beats[0].result(30)

    assert [beat.result(30) - first for beat in beats] == [0] * WRITES_AT_ONCE + [1] * WRITES_AT_ONCE + [2]


def test_a_write_that_fails_is_undone_and_the_others_count_once(store, pool):
    def count(db, name):
        counters.increment(db, "writes", name)
        return {"before": 1, "after": 2}[name]

    with held_up(StoreQueue(LeaderElector(store).try_acquire()), pool) as add:
        before, bad, after = [
            add(lambda db, name=name: count(db, name)) for name in ("before", "bad", "after")
        ]

    assert (before.result(30), type(bad.exception(30)), after.result(30)) == (1, KeyError, 2)
    with store.reading() as db:
        assert counters.totals(db, "writes") == {("before",): 1, ("after",): 1}


def test_every_write_learns_that_the_lease_is_lost(lease, pool):
    with held_up(StoreQueue(lease), pool) as add:
        outcomes = [add(lambda db: None, lane) for lane in LANES]
        lease.token = "replaced"

    assert {type(outcome.exception(30)) for outcome in outcomes} == {LeaseLostError}


@pytest.fixture
def storm(sqlite_store, monkeypatch):
    """An engine that has a warning for each of many receivers, and then a critical alert for another."""
    teams = [lane.receiver for lane in LANES]
    rule = {"when": "task_failed", "settle": "0s"}
    rules = [
        rule | {"name": "warn", "match": {"dag_id": "a"}, "notify": teams},
        rule | {"name": "page", "match": {"dag_id": "b"}, "notify": "on_call", "severity": "critical"},
    ]
    receivers = {name: {"console": None} for name in [*teams, "on_call"]}
    rig = Rig(sqlite_store, json.dumps({"receivers": receivers, "rules": rules}))
    queue, work = rig.engine.delivery_worker._queue, StoreQueue._work
    rig.released = Signal()
    monkeypatch.setattr(queue, "_work", lambda: rig.released.wait(30) and work(queue))
    for dag_id, waiting in (("a", len(LANES)), ("b", len(LANES) + 1)):
        rig.airflow.recorded.append(failed(0, dag_id=dag_id))
        rig.engine.tick(rig.config)
        wait_for(lambda waiting=waiting: len(queue._waiting) == waiting, "the lanes to wait for their turn")
    yield rig
    rig.released.set()


def test_a_critical_alert_goes_before_the_warnings_of_other_receivers(storm, monkeypatch):
    asked, claim = [], outbox.claim
    monkeypatch.setattr(outbox, "claim", lambda db, lane, *rest: asked.append(lane) or claim(db, lane, *rest))
    storm.released.set()
    storm.engine.delivery_worker.wait(30)

    assert asked[0] == Lane("on_call", "console")
    assert [(row.status, row.attempts) for row in storm.rows(tables.outbox)] == [("sent", 1)] * (
        len(LANES) + 1
    )


def test_lanes_that_return_from_an_outage_do_not_ask_for_the_lease_themselves(storm, monkeypatch):
    storm.engine.delivery_worker.stop()
    storm.released.set()
    storm.tick(1, succeeded(1, dag_id="a"))
    storm.restart()
    writers, writing = set(), storm.lease.writing
    monkeypatch.setattr(storm.lease, "writing", lambda: writers.add(current_thread().name) or writing())
    storm.tick(60)

    assert sum(row.kind == "summary" and row.status == "sent" for row in storm.rows(tables.outbox)) == len(
        LANES
    )
    assert writers == {"MainThread", "store queue"}


def test_an_engine_that_stops_begins_none_of_the_sends_that_wait(storm):
    storm.engine.delivery_worker.stop()
    storm.released.set()
    storm.engine.delivery_worker.wait(30)

    assert {(row.status, row.attempts) for row in storm.rows(tables.outbox)} == {("pending", 0)}
