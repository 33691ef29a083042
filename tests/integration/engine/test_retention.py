"""Pruning and `import-history`, with the real reconciler on a file that has Airflow's columns."""

import pytest
import sqlalchemy as sa

from airflow_windsock.host import settings
from airflow_windsock.host.db import tables as airflows
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.reconciler.scanning import Reconciler
from airflow_windsock.services.history_import import import_history
from airflow_windsock.store import counters, events, key_values, pruning, tables
from tests.support.rig import Rig, one_rule
from tests.support.timeline import START, at, failed, succeeded

DAY = 24 * 60
ONE_DAY = "\nretention: 1d"


class RetentionRig:
    """Stands for the installation too."""

    def __init__(self, url, store):
        self.url, self._store = url, store
        self._database = sa.create_engine(url, poolclass=sa.pool.NullPool)
        with self._database.begin() as db:
            for table in vars(airflows).values():
                if isinstance(table, sa.sql.expression.TableClause):
                    db.execute(sa.text(f"CREATE TABLE {table.name} ({', '.join(table.c.keys())})"))

    def store(self):
        return self._store

    def succeed(self, *minutes):
        """A task succeeds at each of these, in a run that is still open."""
        with self._database.begin() as db:
            for minute in minutes:
                row = {"dag_id": "etl", "run_id": f"r{minute}", "updated_at": at(minute)}
                run = {"id": minute + 100 * DAY, "state": "running", "clear_number": 0, "run_after": START}
                task = {"task_id": "load", "map_index": -1, "try_number": 1, "state": "success"}
                db.execute(airflows.dag_run.insert().values(row | run))
                db.execute(airflows.task_instance.insert().values(row | task).values(end_date=at(minute)))

    def fail_runs(self, *minutes):
        with self._database.begin() as db:
            for minute in minutes:
                run = {"id": minute + 100 * DAY, "dag_id": "etl", "run_id": f"r{minute}", "state": "failed"}
                times = dict.fromkeys(["run_after", "end_date", "updated_at"], at(minute))
                db.execute(airflows.dag_run.insert().values(clear_number=0, **run, **times))

    def import_since(self, minute, progress=lambda done, total: None):
        return import_history(self, at(minute), START, progress)

    def counted(self):
        with self._store.reading() as db:
            return sum(counters.outcome_totals(db).values())


@pytest.fixture
def deployment(tmp_path, store, monkeypatch):
    deployment = RetentionRig(f"sqlite:///{tmp_path / 'airflow.db'}", store)
    monkeypatch.setattr(settings, "metadata_url", lambda: deployment.url)
    return deployment


@pytest.fixture
def rig(deployment, store):
    rig = Rig(store, one_rule() + ONE_DAY)
    rig.airflow.scan = Reconciler(
        Metadata(deployment.url), lambda identities: set(), lambda: "http://airflow"
    ).scan
    return rig


def kept(rig):
    return [row.at for row in rig.rows(tables.events)]


def test_old_events_go_in_small_batches_and_stay_in_the_counters(store, monkeypatch):
    monkeypatch.setattr(pruning, "LARGEST_BATCH", 4)
    rig = Rig(store, one_rule() + ONE_DAY)
    rig.tick(10, *map(succeeded, range(10)))
    rig.tick(DAY, succeeded(DAY))

    left = []
    for _ in range(4):
        rig.tick(DAY + 60)
        left.append(len(kept(rig)))

    assert left == [7, 3, 1, 1]
    with store.reading() as db:
        assert counters.outcome_totals(db) == {("etl", "load", "success"): 11}


def test_an_open_alert_keeps_its_events_and_a_closed_one_goes_with_all_that_it_had(store):
    rig = Rig(store, one_rule() + ONE_DAY)
    rig.tick(1, failed(0), succeeded(1, task_id="other"))
    rig.tick(3 * DAY)
    assert kept(rig) == [at(0)]

    rig.restart()
    rig.tick(3 * DAY + 1, succeeded(3 * DAY + 1))
    rig.tick(3 * DAY + 20)
    assert rig.alerts() == [(1, "recovered")]
    assert [message.kind for message in rig.notified()] == ["opened", "recovered"]

    rig.tick(5 * DAY)
    for table in (tables.events, tables.alerts, tables.alert_events, tables.threads, tables.outbox):
        assert rig.rows(table) == []


def test_a_window_longer_than_the_retention_keeps_its_events(store):
    rig = Rig(store, one_rule(threshold=2, within="7d") + ONE_DAY)
    rig.tick(0, failed(0))
    rig.tick(3 * DAY)
    rig.restart()
    rig.tick(4 * DAY, failed(4 * DAY))

    assert rig.alerts() == [(2, None)]


def test_an_event_that_no_rule_has_seen_yet_is_not_pruned(store):
    rig = Rig(store, one_rule())
    with store.writing() as db:
        events.record(db, [failed(0)])
        pruning.prune(db, at(DAY))

    assert kept(rig) == [at(0)]


def test_a_pruned_event_is_not_counted_again_even_if_the_position_is_lost(deployment, rig):
    deployment.succeed(1)
    rig.tick(2)
    rig.tick(2 * DAY)
    assert kept(rig) == []

    with rig.store.writing() as db:
        key_values.POSITION.put(db, {})
    rig.configure(one_rule() + "\nretention: 30d")
    rig.restart()
    rig.tick(2 * DAY + 1)

    assert deployment.counted() == 1


def test_a_very_short_retention_does_not_hide_a_late_commit(deployment, rig):
    rig.configure(one_rule() + "\nretention: 1m")
    rig.tick(60)
    deployment.succeed(55)
    rig.tick(66)

    assert deployment.counted() == 1


def test_history_is_imported_once_however_often_it_is_asked_for(deployment, rig):
    deployment.succeed(-5 * DAY, -3 * DAY, -1, 1)
    rig.tick(2)

    assert [deployment.import_since(-4 * DAY), deployment.import_since(-4 * DAY)] == [2, 0]
    rig.tick(3 * DAY)
    assert kept(rig) == []
    assert [deployment.import_since(-4 * DAY), deployment.import_since(-6 * DAY)] == [0, 1]
    assert deployment.counted() == 4


def test_an_import_that_was_cut_short_is_finished_by_the_next(deployment, rig):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    deployment.succeed(-3 * DAY, -2 * DAY)
    with pytest.raises(KeyboardInterrupt):
        deployment.import_since(-4 * DAY, interrupt)
    rig.tick(2)
    deployment.import_since(-4 * DAY)

    assert deployment.counted() == 2


def test_an_import_that_another_overtakes_counts_nothing_twice(deployment, rig):
    def overtake(done, total):
        if not done:
            deployment.import_since(-4 * DAY)
            rig.tick(2)
            assert kept(rig) == []

    deployment.succeed(-3 * DAY)

    assert deployment.import_since(-4 * DAY, overtake) == 0
    assert deployment.counted() == 1


def test_an_import_fills_the_daily_totals_once_without_an_engine(deployment):
    deployment.fail_runs(-3 * DAY, -DAY)
    deployment.import_since(-2 * DAY)
    deployment.import_since(-4 * DAY)

    with deployment.store().reading() as db:
        rows = db.execute(tables.daily_totals.select().order_by("day")).all()
    assert [(row.day, row.failed) for row in rows] == [(at(-3 * DAY).date(), 1), (at(-DAY).date(), 2)]
