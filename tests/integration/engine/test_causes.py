"""Causes are an addition to a message, which goes out without them if it must."""

from airflow_windsock.store import occurrences, tables
from tests.support.rig import Rig, one_rule
from tests.support.timeline import failed


def test_an_unreadable_forecast_holds_back_no_failure(store, caplog):
    rig = Rig(store, one_rule(settle="0s"))
    with store.writing() as db:
        occurrences.AT_RISK.put(db, {})
        db.execute(tables.notes.update().filter_by(name=occurrences.AT_RISK._name).values(body="{"))
    rig.tick(0, failed(0, error="KeyError: 'id'"))

    assert "Cannot add causes" in caplog.text
    assert [each.message.entries[0].latest.error for each in rig.notified()] == ["KeyError: 'id'"]
