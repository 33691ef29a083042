"""A row that makes one pass raise makes every later pass raise too, since the position cannot move."""

import pytest
import sqlalchemy as sa

from airflow_windsock.host.db import tables
from airflow_windsock.host.db.tables import UnsupportedAirflowError
from tests.support.reconciler_rig import ReconcilerRig, at

TRY = {"dag_id": "etl", "run_id": "r1", "map_index": -1}


@pytest.fixture
def rig(tmp_path):
    rig = ReconcilerRig(f"sqlite:///{tmp_path / 'airflow.db'}")
    rig.run()
    rig.scan(0)
    return rig


@pytest.mark.parametrize(
    "arguments",
    [{"map_index": "9" * 5000}, {"dag_id": "\ud800"}, {"dag_run_id": "\ud800"}, {"dag_run_id": "a\0b"}],
    ids=["huge index", "surrogate in DAG", "surrogate in run", "NUL in run"],
)
def test_a_request_that_airflow_would_refuse_stops_nothing(rig, arguments):
    request = {"new_state": "failed"} | arguments
    rig.request("patch_task_instance", 1, request, dag_id="etl", run_id="r1", task_id="other")
    rig.task("load", "failed", ended=5)
    assert rig.scan(10) == [("load", "failed")]


def test_a_try_without_a_number_is_still_an_event(rig):
    rig.task("load", "failed", ended=5, try_number=None)
    assert rig.scan(10) == [("load", "failed")]


@pytest.mark.parametrize("state", ["up_for_retry", "failed", "success", "skipped", "no_such_state", None])
def test_a_try_without_dates_does_not_hide_the_failure_of_its_run(rig, state):
    rig.add(tables.task_instance, task_id="odd", try_number=1, state=state, **TRY)
    rig.run(state="failed", ended=5)
    assert rig.scan(10) == [(None, "failed")]


def test_a_log_entry_without_a_time_is_passed_over(rig):
    rig.run(created_at=at(0))
    rig.add(tables.log, event="failed", task_id="load", try_number=1, **TRY)
    rig.task("load", "failed", ended=5)
    assert rig.scan(10) == [("load", "failed")]


def test_a_deletion_without_a_time_is_passed_over(rig):
    rig.write(sa.text("ALTER TABLE dag_run DROP COLUMN created_at"))
    rig.restart()
    rig.write(tables.dag_run.update().values(queued_at=at(0)))
    rig.add(tables.log, event="delete_dag_run", dag_id="etl", run_id="r1")
    rig.task("load", "failed", ended=5)
    assert rig.scan(10) == [("load", "failed")]


def test_a_serialized_dag_that_cannot_be_read_stops_nothing(rig):
    form = {"dag": {"tasks": [{"task_id": "load", "sla": 1e20}]}}
    rig.add(tables.serialized_dag, dag_id="etl", dag_hash="a", created_at=at(0), data=form)
    rig.run(state="failed", ended=5)
    assert rig.scan(10) == [(None, "failed")]


@pytest.mark.parametrize(
    ("change", "lacking"),
    [
        ("DROP TABLE task_instance_history", "table task_instance_history"),
        ("ALTER TABLE task_instance RENAME COLUMN map_index TO position", "column task_instance.map_index"),
        ("ALTER TABLE dag_run DROP COLUMN clear_number", "column dag_run.clear_number"),
    ],
)
def test_unknown_tables_are_refused_in_one_sentence(rig, change, lacking):
    rig.write(sa.text(change))
    rig.restart()
    with pytest.raises(UnsupportedAirflowError) as refusal:
        rig.scan(10)
    assert str(refusal.value) == (
        f"Airflow's database has no {lacking}, so its tables are not those of Airflow 2.10 to 3.4,"
        ' which this Windsock reads: upgrade Windsock, or finish "airflow db migrate"'
    )
