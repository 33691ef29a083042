"""What reading Airflow costs, counted in queries and in rows, and that the savings lose nothing."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from airflow_windsock.alerts.conditions.facts import Schedule
from airflow_windsock.engine.conditions.schedule_cache import ScheduleCache, ScheduleInputs
from airflow_windsock.host.db import runs, tables
from airflow_windsock.host.db.graphs import Graph
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.host.db.schedules import Plan
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.reconciler import overlap, past_outcomes, run_outcomes
from tests.support.reconciler_rig import INSTALLED, ReconcilerRig, at


@pytest.fixture
def rig(tmp_path):
    return ReconcilerRig(f"sqlite:///{tmp_path / 'airflow.db'}")


@contextmanager
def queries():
    made = []

    def note(connection, cursor, statement, *_):
        if statement.startswith("SELECT"):
            made.append(statement)

    sa.event.listen(sa.engine.Engine, "before_cursor_execute", note)
    try:
        yield made
    finally:
        sa.event.remove(sa.engine.Engine, "before_cursor_execute", note)


def add_runs(rig, count, state="running", ended=None):
    run = {"run_id": "r", "run_type": "manual", "clear_number": 0, "run_after": at(0), "state": state}
    rows = [run | {"id": n + 1, "dag_id": f"d{n}", "end_date": ended and at(ended)} for n in range(count)]
    rig.write(tables.dag_run.insert().values(rows))


def end_a_task_in_each(rig, count, task_id, state, ended):
    task = {"run_id": "r", "task_id": task_id, "map_index": -1, "try_number": 1, "state": state}
    rows = [task | {"dag_id": f"d{n}", "end_date": at(ended), "updated_at": at(ended)} for n in range(count)]
    rig.write(tables.task_instance.insert().values(rows))


@pytest.mark.parametrize("count", [1, 200])
def test_a_pass_takes_as_many_queries_for_many_runs_as_for_one(rig, count):
    add_runs(rig, count)
    rig.scan(0)

    with queries() as idle:
        assert rig.scan(2) == []
    end_a_task_in_each(rig, count, "extract", "success", ended=3)
    with queries() as succeeding:
        assert len(rig.scan(4)) == count
    end_a_task_in_each(rig, count, "load", "failed", ended=5)
    with queries() as failing:
        assert len(rig.scan(10)) == count

    assert (len(idle), len(succeeding), len(failing)) == (5, 9, 19)


def test_a_failed_run_is_compared_only_with_its_own_snapshots(rig, monkeypatch):
    add_runs(rig, 30, "failed", ended=1)
    compared, original = [], run_outcomes._was_cleared
    monkeypatch.setattr(run_outcomes, "_was_cleared", lambda *pair: compared.append(pair) or original(*pair))
    seen = [Snapshot(kind="dag", dag_id=f"d{n}", run_id="r", at=at(1)) for n in range(30)]

    assert rig.scan(2, *seen) == [(None, "failed")] * 30
    assert len(compared) == 30


@pytest.mark.parametrize("dags", [1, 200])
def test_listing_takes_as_many_queries_for_many_dags_as_for_one(rig, dags):
    rig.write(tables.dag.insert().values([{"dag_id": f"d{n}", "is_stale": False} for n in range(dags)]))
    rig.reconciler.dags(at(0))
    with queries() as made:
        assert len(rig.reconciler.dags(at(15))) == dags
    assert len(made) == 5


def test_a_stored_success_is_not_classified_again_at_each_pass_of_the_overlap(rig):
    rig.run()
    rig.scan(0)
    rig.task("load", "success", ended=1)
    assert [rig.scan(2), rig.scan(4)] == [[("load", "success")], []]

    with queries() as repeated:
        rig.scan(6)
    rig.scan(200)
    with queries() as idle:
        rig.scan(202)
    assert len(repeated) == len(idle)
    assert rig.position["read_until"] == at(200).isoformat()


def test_after_a_storm_only_the_runs_that_change_are_classified_again(rig, monkeypatch):
    monkeypatch.setattr(overlap, "MOST_REPEATS", 10)
    add_runs(rig, 30, "failed", ended=1)
    end_a_task_in_each(rig, 30, "load", "failed", ended=1)
    assert len(rig.scan(6)) == 60
    read, original = [], runs.by_id
    monkeypatch.setattr(runs, "by_id", lambda reading, ids: read.append(ids) or original(reading, ids))

    assert rig.scan(7) == []
    rig.task("other", "success", ended=7, dag_id="d0", run_id="r")
    rig.request("patch_dag_run", 7, {"state": "success"}, dag_id="d1", run_id="r")
    rig.write(
        tables.dag_run.update().where(tables.dag_run.c.id == 2).values(state="success", updated_at=at(7))
    )
    assert rig.scan(8) == [("other", "success"), (None, "success")]
    assert read == [{1, 2}]


def test_after_a_storm_a_run_that_ends_anew_is_classified_though_nothing_names_it(rig, monkeypatch):
    monkeypatch.setattr(overlap, "MOST_REPEATS", 10)
    add_runs(rig, 30, "success", ended=1)
    assert len(rig.scan(6)) == 30

    rig.request("bulk_dag_runs", 7, {"state": "failed"})
    rig.write(
        tables.dag_run.update().where(tables.dag_run.c.id == 2).values(state="failed", updated_at=at(7))
    )

    assert rig.scan(11) == [(None, "failed")]


@pytest.mark.parametrize("most_repeats", [0, overlap.MOST_REPEATS])
def test_a_success_comes_again_until_the_store_has_it_even_where_the_position_stands_still(
    rig, monkeypatch, most_repeats
):
    monkeypatch.setattr(overlap, "MOST_REPEATS", most_repeats)
    rig.run()
    rig.scan(10)
    rig.task("load", "success", ended=9)
    for _ in range(3):
        scan = rig.reconciler.scan(rig.position, [], INSTALLED, at(10))
        assert (len(scan.events), scan.position["read_until"]) == (1, rig.position["read_until"])


def test_a_success_that_is_then_marked_failed_is_classified_again(rig):
    rig.run()
    rig.scan(0)
    rig.task("load", "success", ended=1)
    rig.scan(2)
    rig.scan(4)
    rig.request("patch_task_instance", 5, {"new_state": "failed"}, dag_id="etl", run_id="r1")
    rig.write(tables.task_instance.update().values(state="failed", updated_at=at(5)))
    assert rig.scan(10) == [("load", "failed")]


def test_history_scans_once_for_many_batches_and_finds_a_run_that_spans_them(rig, monkeypatch):
    monkeypatch.setattr(past_outcomes, "BATCH", 2)
    monkeypatch.setattr(past_outcomes, "BATCHES_PER_SCAN", 4)
    for run in (1, 2, 3):
        rig.run(run, "success", ended=run * 9 + 0.5)
    for second in range(1, 24):
        rig.task(f"t{second}", "success", ended=second, run=1 if second in (1, 23) else 2 + second // 12)

    with queries() as made:
        batches = list(past_outcomes.batches(rig.metadata, at(0), at(30)))

    times = [event.at for batch in batches for event in batch]
    assert times == sorted(map(at, [*range(1, 24), 9.5, 18.5, 27.5]))
    assert (len(batches), sum("GROUP BY task_instance.dag_id" in query for query in made)) == (12, 3)


@pytest.mark.parametrize("recent", [2, 5, 9, 100])
def test_a_dags_latest_runs_are_the_same_however_many_are_among_the_recent_ids(rig, monkeypatch, recent):
    monkeypatch.setattr(runs, "RECENT_IDS", recent)
    for id_ in range(1, 13):
        rig.run(id_, "failed" if id_ == 11 else "success", dag_id="rare" if id_ in (1, 2, 9) else "busy")
    with Metadata(rig.url).read() as reading:
        found = runs.latest(reading, ["busy", "rare", "new"], 2, tables.dag_run.c.state == "success")
    ids = {dag_id: [row.id for row in rows] for dag_id, rows in found.items()}
    assert ids == {"busy": [10, 12], "rare": [2, 9]}


class TestScheduleCache:
    inputs = ScheduleInputs(Graph(timetable="hourly"), Plan(at(60), at(60), 16), due_from=at(0))

    def is_read_again(self, schedule, seconds, **changes):
        schedule_cache, asked = ScheduleCache(), []

        def read(since):
            asked.extend(since)
            return dict.fromkeys(since, schedule)

        schedule_cache.schedules({"etl": self.inputs}, at(0), read)
        assert schedule_cache.schedules({"etl": self.inputs._replace(**changes)}, at(seconds), read) == {
            "etl": schedule
        }
        return asked == ["etl", "etl"]

    @pytest.mark.parametrize(("seconds", "again"), [(59, False), (60, True)])
    def test_a_schedule_is_read_again_once_its_run_is_due(self, seconds, again):
        assert self.is_read_again(Schedule(next_due_at=at(60)), seconds) is again

    @pytest.mark.parametrize(
        "change", [{"graph": Graph(timetable="daily")}, {"plan": Plan(None, None, 16)}, {"due_from": at(1)}]
    )
    def test_a_schedule_is_read_again_when_a_premise_changes(self, change):
        assert self.is_read_again(Schedule(next_due_at=at(60)), 5, **change)

    @pytest.mark.parametrize("schedule", [Schedule(), Schedule(on_assets=True)])
    def test_one_with_no_run_ahead_is_always_read(self, schedule):
        assert self.is_read_again(schedule, 5)
