"""What names or groups by a fingerprint of release 0.1.0 goes on working, on that release's store."""

from dataclasses import replace

import pytest

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.ingest.failure_reasons import with_reason
from airflow_windsock.store import events, silences, tables
from tests.release import frozen
from tests.release.scenario import DAGS
from tests.support.rig import Rig
from tests.support.timeline import at, failed

BASH = "AirflowException: Bash command failed. The command returned a non-zero exit code 1."
OF_BASH = "095511840154"  # as the release computes them
OF_401 = "310fdfb98504"
RULES = """
  - {name: shared, when: task_failed, match: {dag_id: "new_*"}, per: [fingerprint], threshold: 2, notify: ops}
  - {name: named, when: task_failed, match: {dag_id: named, fingerprint: "%s"}, notify: ops}
"""


@pytest.fixture
def rig(store_url, store):
    frozen.restore(store_url, "0003")
    with store.writing() as db:
        db.execute(tables.lease.update().values(holder=None))
        db.execute(tables.notes.delete().where(tables.notes.c.name == "position"))
    rig = Rig(store, frozen.read("0003")["config"] + RULES.lstrip("\n") % OF_BASH)
    rig.airflow.dag_ids |= {*DAGS, "named", *(f"new_{n}" for n in range(9))}
    rig.tick(9)
    return rig


def by_release(minute, dag_id, error=BASH, fingerprint=OF_BASH):
    return failed(minute, dag_id=dag_id, error=error, cause="exception", fingerprint=fingerprint)


def today(minute, dag_id, *log, error=BASH):
    event = failed(minute, dag_id=dag_id, error=error, error_type="AirflowException", cause="exception")
    return with_reason(event, log)


def alerts_of(rig, rule):
    return [(row.event_count, row.reason) for row in rig.rows(tables.alerts) if row.rule == rule]


def new_error(rig):
    return events.CODEC.load(rig.rows(tables.events)[-1].body).context.new_error


def test_a_rule_and_a_silence_that_name_one_still_match(rig):
    with rig.store.writing() as db:
        silences.add(db, Matcher({"fingerprint": [OF_BASH]}), "ada", "known", at(9), at(20))
    rig.restart()

    def messages():
        return [each for each in rig.rows(tables.outbox) if '"rule":"named"' in each.body]

    event = today(10, "named", "cp: No space left")
    assert event.fingerprint != OF_BASH
    rig.tick(10, event)
    assert (alerts_of(rig, "named"), messages()) == ([(1, None)], [])
    rig.tick(21)
    assert messages()


@pytest.mark.parametrize("stored", [1, 2], ids=["window", "alert"])
def test_a_group_by_fingerprint_goes_on_until_it_ends(rig, stored):
    rig.tick(10, *(by_release(10, f"new_{n}") for n in range(stored)))
    for minute in (11, 12):
        rig.restart()
        rig.tick(minute, today(minute, f"new_{minute - 8}", "cp: No space left"))
    assert alerts_of(rig, "shared") == [(stored + 2, None)]

    rig.tick(100, today(100, "new_5", "cp: No space left"), today(100, "new_6", "ssh: no route"))
    assert alerts_of(rig, "shared") == [(stored + 2, "quiet")]


def test_an_alert_of_today_with_the_same_fingerprint_takes_in_no_other_reason(rig):
    without_log = [today(10, "new_0"), today(10, "new_1")]
    assert without_log[0].fingerprint == OF_BASH
    rig.tick(10, *without_log)
    rig.restart()
    rig.tick(11, today(11, "new_0", "cp: No space left"))
    assert (alerts_of(rig, "shared"), new_error(rig)) == ([(2, None)], True)


def test_an_old_error_is_not_new(rig):
    error = "AirflowException: 401:"
    rig.tick(10, by_release(10, "new_0", error, OF_401), by_release(10, "new_1"))
    again = today(11, "new_0", error=error)
    assert again.fingerprint != OF_401
    rig.tick(11, again)
    assert new_error(rig) is False
    rig.tick(12, today(12, "new_1", "cp: No space left"))
    assert new_error(rig) is None


def test_a_thread_of_the_release_is_not_told_of_its_own_error_as_a_new_problem(rig):
    def new_problems():
        return sum('"has_new_problem":true' in row.body for row in rig.rows(tables.outbox))

    before = new_problems()
    event = today(10, "acked", "cp: No space left")
    rig.tick(10, replace(event, legacy_fingerprint="0123456789ab"))  # that of the frozen store's errors
    rig.tick(15)
    assert new_problems() == before
    rig.tick(16, today(16, "acked", "ssh: no route"))
    rig.tick(25)
    assert new_problems() > before
