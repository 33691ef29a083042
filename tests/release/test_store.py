"""The store of each release opens whole, and today's engine goes on from it as that release did."""

import json
from collections import Counter
from datetime import date

import pytest

from airflow_windsock.ingest.check_results import CheckResult
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.services.totals import count_some
from airflow_windsock.store import daily_totals, tables, threads
from airflow_windsock.store.queries import explain
from tests.release import frozen
from tests.release.scenario import Morning
from tests.release.stored_types import CODECS, STORED_VALUES
from tests.support.reconciler_rig import HOUR, ReconcilerRig
from tests.support.timeline import at

pytestmark = pytest.mark.parametrize("schema", ["0003"])


@pytest.fixture
def release(schema, store_url):
    frozen.restore(store_url, schema)
    return frozen.read(schema)


def bodies(schema, table):
    return [row["body"] for row in frozen.read(schema)["tables"][table]]


def parsed(body):
    value = json.loads(body)
    return value | {
        key: sorted(value[key], key=str) for key in ("dag_ids", "sources") if key in value
    }  # sets


def test_the_migrations_keep_every_value_of_every_row(release, store_url, store):
    before = frozen.all_rows(store_url)

    with store.reading():
        after = frozen.all_rows(store_url)

    for name, rows in before.items():
        assert [{column: row[column] for column in rows[0]} for row in after[name]] == rows


def test_the_engine_sends_what_the_release_went_on_to_send(release, store):
    with store.writing() as db:
        db.execute(tables.lease.update().values(holder=None))  # the old engine has stopped

    assert Morning(store, release["config"]).after_the_upgrade() == release["delivered"]


def test_the_daily_totals_are_filled_once_from_the_stored_runs(release, store):
    stored = sorted(release["tables"]["windsock_events"], key=lambda row: (row["at"], row["id"]))
    states = {(row["dag_id"], row["run_id"]): row["state"] for row in stored if row["kind"] == "dag"}
    for _ in range(2):
        while count_some(store, store.writing, at(24 * 60)):
            pass

    with store.reading() as db:
        [totals] = daily_totals.before(db, [date.max])
    counted = Counter({(id_, "success"): each.succeeded for id_, each in totals.items()})
    counted += Counter({(id_, "failed"): each.failed for id_, each in totals.items()})
    assert counted == Counter((dag_id, state) for (dag_id, _), state in states.items()) != Counter()


def test_an_alerts_threads_are_found_before_and_after_they_are_written_again(release, store):
    def found():
        with store.reading() as db:
            return sorted(thread.id for thread in explain.live_threads(db, {11}))

    stored = release["tables"]["windsock_threads"]
    ours = [row for row in stored if json.loads(row["body"])["heading"]["alert_id"] == "11"]
    assert len(ours) == 2  # the team's, and the escalation
    assert found() == sorted(row["id"] for row in ours)

    with store.writing() as db:
        threads.save(db, [threads.CODEC.load(row["body"]) for row in stored])
        assert all(row.alert_id for row in db.execute(tables.threads.select()))
    assert found() == sorted(row["id"] for row in ours)


def test_every_note_is_read_and_written_back_alike(release, store):
    with store.writing() as db:
        values = [note.get(db) for note in STORED_VALUES]
        db.execute(tables.notes.delete().where(~tables.notes.c.name.startswith("rejected:")))
        for note, value in zip(STORED_VALUES, values, strict=True):
            if value is not None:  # else it is newer than the release
                note.put(db, value)
        written = {row.name: json.loads(row.body) for row in db.execute(tables.notes.select())}

    assert written == {row["name"]: json.loads(row["body"]) for row in release["tables"]["windsock_notes"]}


@pytest.mark.parametrize("table", CODECS)
def test_every_field_is_read_and_written_back_alike(schema, table):
    for body in bodies(schema, table):
        assert parsed(CODECS[table].dump(CODECS[table].load(body))) == parsed(body)


def test_what_a_worker_of_the_release_sends_is_read_and_still_sent(schema):
    for body in bodies(schema, "windsock_snapshots"):
        sent = json.loads(body)
        again = (CheckResult if "check" in sent else Snapshot).from_json(body).to_json()
        assert json.loads(again).items() >= sent.items()


def test_the_reconciler_reads_on_from_the_stored_position(schema, tmp_path):
    stored = {row["name"]: row["body"] for row in frozen.read(schema)["tables"]["windsock_notes"]}
    upgrade = 33 * HOUR + 8 * 60  # on the site's clock
    site = ReconcilerRig(f"sqlite:///{tmp_path}/airflow.db")
    site.position = json.loads(stored["position"])
    site.run(1, "success", ended=HOUR)
    site.task("long_before", "failed", HOUR)
    site.run(2)
    site.task("during_the_upgrade", "failed", upgrade + 30, run=2)

    assert site.scan(upgrade + 600) == [("during_the_upgrade", "failed")]
