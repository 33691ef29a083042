from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.store import snapshots, tables
from tests.support.rig import Rig, one_rule
from tests.support.timeline import START, failed


def test_a_snapshot_that_cannot_be_read_is_dropped_and_stops_nothing(store):
    rig = Rig(store, one_rule())
    with store.writing() as db:
        snapshots.add(db, "{}", START)
    rig.tick(0, failed(0))

    assert (rig.alerts(), rig.rows(tables.snapshots)) == ([(1, None)], [])


def test_with_error_text_off_a_late_snapshot_adds_only_the_type(store):
    rig = Rig(store, one_rule() + "error_text: false")
    rig.tick(0, failed(0))
    error = {"error": "KeyError: 'ada@example.com'", "error_type": "KeyError", "cause": "exception"}
    rig.hand_over(Snapshot(kind="task", dag_id="etl", run_id="r0", task_id="load", at=START, **error))
    rig.tick(1)

    [event] = rig.rows(tables.events)
    assert "KeyError" in event.body
    assert "ada@" not in event.body
