import json
from datetime import datetime, timezone

import pytest

from airflow_windsock.ingest.snapshot import Snapshot

SNAPSHOT = Snapshot(
    kind="task",
    dag_id="etl",
    run_id="manual__2026-03-01T10:00:00+00:00",
    task_id="load",
    map_index=3,
    attempt=2,
    at=datetime(2026, 3, 1, 10, 0, 0, 5, tzinfo=timezone.utc),
    error="KeyError: 'größe 🎈'",
    error_type="KeyError",
    cause="exception",
    notify=("data-team",),
)


def changed(**fields):
    return json.dumps(json.loads(SNAPSHOT.to_json()) | fields)


def test_a_snapshot_survives_json():
    assert Snapshot.from_json(SNAPSHOT.to_json()) == SNAPSHOT


RELEASED = {
    "kind": "task",
    "dag_id": "etl",
    "run_id": "manual__2026-03-01T10:00:00+00:00",
    "at": "2026-03-01T10:00:00.000005+00:00",
    "task_id": "load",
    "map_index": 3,
    "attempt": 2,
    "error": "KeyError: 'größe 🎈'",
    "error_type": "KeyError",
    "cause": "exception",
    "fingerprint": None,
    "notify": ["data-team"],
}


def test_workers_and_servers_of_the_first_release_are_still_understood():
    assert RELEASED.items() <= json.loads(SNAPSHOT.to_json()).items()
    assert Snapshot.from_json(json.dumps(RELEASED)) == SNAPSHOT


def test_an_empty_field_is_still_sent_as_the_first_release_requires():
    run = Snapshot(kind="dag", dag_id="etl", run_id="r1", at=SNAPSHOT.at)
    assert RELEASED.keys() <= json.loads(run.to_json()).keys()


def test_a_key_from_a_newer_worker_is_ignored():
    assert Snapshot.from_json(changed(hostname="worker-1")) == SNAPSHOT


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kind", "asset"),
        ("kind", []),
        ("dag_id", ""),
        ("dag_id", "d" * 251),
        ("run_id", 7),
        ("task_id", None),
        ("map_index", -2),
        ("attempt", True),
        ("attempt", 2**31),
        ("at", "2026-03-01T10:00:00"),
        ("at", "0001-01-01T00:00:00+10:00"),
        ("error", "a\x00b"),
        ("error", "\ud800"),
        pytest.param("error", "e" * 4001, id="error-long"),
        ("cause", "gremlins"),
        ("notify", "data-team"),
        ("notify", [None]),
    ],
)
def test_a_bad_field_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        Snapshot.from_json(changed(**{name: value}))


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", b"\xff", pytest.param("[" * 100_000, id="deep")])
def test_what_is_no_snapshot_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        Snapshot.from_json(text)
