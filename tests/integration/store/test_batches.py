"""The store is written and asked in batches, which must mean what one row at a time would."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta, timezone
from threading import Event as Signal

import pytest
import sqlalchemy as sa

from airflow_windsock.alerts.recovery import TrackedFailure
from airflow_windsock.alerts.replay import in_order
from airflow_windsock.alerts.tracker import Progress
from airflow_windsock.store import database, events, postgresql, tables
from airflow_windsock.store.database import Store
from airflow_windsock.store.leases import LeaderElector
from airflow_windsock.store.outcome_history import StoredHistory
from airflow_windsock.store.statements import among, insert, update, upsert
from tests.support import queries, strategies
from tests.support.rig import Rig
from tests.support.timeline import START, at, event, failed, succeeded

TEXTS = ["", "\\N", "NULL", "null", "a\tb", "a\nb\r\n", "\\.\n\\.", 'it\'s "so" \\', "%s %(a)s :a", "é🙂\x1b"]
TEXTS += ["{a,b}", '","', "\\", '\\"', "\\u0000", " a "]
RULES = """
receivers: {team: {console: }}
rules:
  - {name: each, when: task_failed, settle: 1m, notify: team}
  - {name: repeated, when: task_failed, threshold: 3, within: 1m, notify: team}
"""


@pytest.mark.parametrize("write", [insert, upsert])
def test_any_text_and_time_comes_back_as_it_was_written(store, write):
    moment = (START + timedelta(microseconds=1)).astimezone(timezone(timedelta(hours=-5)))
    rows = [
        {
            "event_id": 2**40 + n,
            "subject": "s",
            "rule": text,
            "labels": text,
            "mended_at": moment if n else None,
        }
        for n, text in enumerate(TEXTS)
    ]
    table = tables.window_events

    with store.writing() as db:
        write(db, table, rows)
        found = [
            dict(row._mapping)
            for some in among(db, [table.c.rule], [(text,) for text in TEXTS])
            for row in db.execute(table.select().where(some).order_by(table.c.event_id))
        ]

    assert found == rows


def test_each_row_is_updated_to_the_value_of_its_own_key(store):
    table = tables.alert_events
    with store.writing() as db:
        insert(db, table, [{"alert_id": 1, "event_id": n} for n in range(400)])
        update(db, table, "event_id", "mended_at", {n: at(n) for n in range(1, 400)})

        times = db.scalars(sa.select(table.c.mended_at).order_by(table.c.event_id)).all()

    assert times == [None, *map(at, range(1, 400))]


def test_a_refused_row_is_a_database_error_and_stores_nothing(store):
    with pytest.raises(sa.exc.IntegrityError), store.writing() as db:
        insert(db, tables.threads, [{"id": "twice", "body": ""}] * 2)

    with store.reading() as db:
        assert not db.execute(tables.threads.select()).all()


def thread_rows(count, meanwhile=lambda: None):
    """Several to a chunk. Halfway, something else happens."""
    for number in range(count):
        if number == count // 2:
            meanwhile()
        yield {"id": str(number), "body": "x" * (postgresql.CHUNK // 3)}


def test_events_are_numbered_in_their_order_across_chunks(store, monkeypatch):
    monkeypatch.setattr(postgresql, "CHUNK", 1000)
    timeline = [failed(minute, task_id=f"t{minute}", duration=minute / 7) for minute in range(50, 0, -1)]
    with store.writing() as db:
        events.record(db, timeline)

        assert events.after(db, 0, 100) == list(enumerate(timeline, start=1))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_in_making_rows_stays_that_error_and_stores_nothing(store, error):
    def fail():
        raise error

    with pytest.raises(error), store.writing() as db:
        insert(db, tables.threads, thread_rows(10, fail))

    with store.reading() as db:
        assert not db.execute(tables.threads.select()).all()


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
def test_an_engine_that_freezes_amid_its_rows_does_not_keep_the_lease_locked(store, monkeypatch):
    monkeypatch.setattr(database, "SILENCE_SECONDS", 1)
    holder, frozen, thawed = LeaderElector(store).try_acquire(), Signal(), Signal()

    def freeze():
        frozen.set()
        thawed.wait(60)

    def write():
        with holder.writing() as db:
            insert(db, tables.threads, thread_rows(10, freeze))

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        assert frozen.wait(30)
        try:
            with store.writing() as db:
                db.execute(tables.lease.update().values(holder="successor"))
        finally:
            thawed.set()

    assert isinstance(writing.exception(), sa.exc.DBAPIError)


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
@pytest.mark.parametrize("write", [insert, upsert])
def test_a_name_that_is_too_long_is_refused_and_not_cut(store, write):
    with pytest.raises(sa.exc.DataError), store.writing() as db:
        write(db, tables.dags, [{"dag_id": "x" * 251, "body": ""}])


def test_reading_ahead_finds_the_successes_that_asking_for_each_failure_does(store):
    dice = random.Random(0)
    timeline = in_order(strategies.events(dice, 150))
    dice.shuffle(timeline)
    history, found = StoredHistory(Progress()), 0
    with store.writing() as history.db:
        events.record(history.db, timeline)
        batch = events.after(history.db, 0, len(timeline))
        history.read_ahead(batch)
        for seq, each in batch:
            if each.is_failure:
                failure = TrackedFailure.of(seq, each)
                ahead = list(history.successes_after(failure))
                assert ahead == events.successes_after(history.db, failure, seq)
                found += len(ahead)
    assert found > 100


def statements_for_the_life_of_alerts(store, dags):
    """Each DAG has a new error, a failure learned late, and a run from which a failed task is gone."""
    rig = Rig(store, RULES)
    rig.engine.delivery_worker.stop()
    rig.airflow.dag_ids = names = [f"dag_{number}" for number in range(dags)]
    error = {"error": "KeyError", "fingerprint": "f"}
    steps = {
        2: [succeeded(2, task_id="late"), failed(1, task_id="late"), failed(2, task_id="gone", **error)],
        4: [event("success", 4, kind="dag")],
        2000: [],
    }
    with queries.recorded() as sent:
        for minute, of_each in steps.items():
            rig.tick(minute, *(replace(each, dag_id=name) for each in of_each for name in names))
    assert rig.alerts() == [(1, "recovered")] * 2 * dags
    return len(sent)


def test_more_events_take_no_more_statements(postgres, monkeypatch):
    monkeypatch.setattr(postgresql, "CHUNK", float("inf"))
    counts = []
    for dags in (20, 200):  # enough for a digest in both
        with closing(Store(postgres.create_database())) as store:
            counts.append(statements_for_the_life_of_alerts(store, dags))

    assert counts[0] == counts[1]
