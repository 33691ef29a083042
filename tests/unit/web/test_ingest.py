import asyncio
import json
from datetime import datetime, timezone

import httpx
import pytest
from fastapi import FastAPI

from airflow_windsock.ingest.check_results import CheckResult
from airflow_windsock.ingest.signing import SIGNATURE_HEADER, TIME_HEADER, derive_key, sign
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.web import ingest

NOW = 1_800_000_000
SECRET = "hS1kq0bVx2"
SNAPSHOT = Snapshot(kind="dag", dag_id="etl", run_id="r1", at=datetime(2026, 3, 1, tzinfo=timezone.utc))
BODY = SNAPSHOT.to_json().encode()


class FakeInbox:
    def __init__(self):
        self.snapshots, self.check_results, self.rejections = [], [], []
        self.count_rejection = self.rejections.append

    def add(self, report):
        (self.check_results if isinstance(report, CheckResult) else self.snapshots).append(report)


def signed(body, secret=SECRET, at=NOW):
    return {TIME_HEADER: str(at), SIGNATURE_HEADER: sign(derive_key(secret), at, body)}


def post(inbox, body, headers, secret=SECRET):
    app = FastAPI()
    app.include_router(ingest.router(inbox, lambda: secret, lambda: NOW))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://airflow")
    return asyncio.run(client.post("/ingest", content=body, headers=headers))


def test_a_signed_snapshot_is_stored():
    inbox = FakeInbox()
    assert post(inbox, BODY, signed(BODY)).status_code == 204
    assert (inbox.snapshots, inbox.rejections) == ([SNAPSHOT], [])


def test_a_probe_stores_nothing():
    inbox = FakeInbox()
    assert post(inbox, b"", signed(b"")).status_code == 204
    assert (inbox.snapshots, inbox.rejections) == ([], [])


@pytest.mark.parametrize(
    ("body", "headers", "status", "reason"),
    [
        (BODY, {}, 401, "unsigned"),
        (BODY, signed(BODY) | {TIME_HEADER: "soon"}, 401, "unsigned"),
        (BODY, signed(BODY) | {SIGNATURE_HEADER: b"\xe9" * 64}, 401, "unsigned"),
        (BODY, signed(BODY, at=NOW - 301), 401, "stale"),
        (BODY, signed(BODY, at=NOW + 301), 401, "stale"),
        (BODY, signed(BODY, at=NOW - 301) | {TIME_HEADER: str(NOW)}, 401, "bad_signature"),
        (BODY, signed(BODY, "another one"), 401, "bad_signature"),
        (BODY + b" ", signed(BODY), 401, "bad_signature"),
        (b"", signed(b"", "another one"), 401, "bad_signature"),
        (b"{}", signed(b"{}"), 400, "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_and_counted(body, headers, status, reason):
    inbox = FakeInbox()
    assert post(inbox, body, headers).status_code == status
    assert (inbox.snapshots, inbox.rejections) == ([], [reason])


def test_an_endless_body_is_not_read_to_its_end():
    async def endless():
        while True:
            yield b" " * 4096

    inbox = FakeInbox()
    assert post(inbox, endless(), signed(BODY)).status_code == 413
    assert inbox.rejections == ["oversized"]


def test_a_body_that_never_comes_is_given_up(monkeypatch):
    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(ingest, "TIMEOUT", 0.01)
    inbox = FakeInbox()
    assert post(inbox, stalled(), signed(BODY)).status_code == 408
    assert inbox.rejections == ["incomplete"]


@pytest.mark.parametrize(
    "secret", [None, " ", "{SECRET_KEY}", "${KEY}", "<your key>", "temporary_key", "CHANGE_ME", "secret"]
)
def test_a_server_without_a_real_key_rejects_everything(secret):
    inbox = FakeInbox()
    assert post(inbox, BODY, signed(BODY), secret).status_code == 503
    assert (inbox.snapshots, inbox.rejections) == ([], ["no_key"])


def test_a_store_that_is_down_gives_503_and_shows_no_address(caplog):
    def add(_):
        raise OSError("postgresql://windsock:hunter2@db")

    inbox = FakeInbox()
    inbox.add = add
    response = post(inbox, BODY, signed(BODY))
    assert response.status_code == 503
    assert "hunter2" not in response.text + caplog.text


CHECK_RESULT = CheckResult(
    check="rows",
    severity="info",
    dag_id="etl",
    run_id="r1",
    task_id="load",
    at=SNAPSHOT.at,
    run_at=SNAPSHOT.at,
)


def test_a_signed_check_result_is_stored_even_from_a_newer_worker():
    inbox, body = FakeInbox(), json.dumps(json.loads(CHECK_RESULT.to_json()) | {"new": 1}).encode()
    assert post(inbox, body, signed(body)).status_code == 204
    assert (inbox.check_results, inbox.snapshots) == ([CHECK_RESULT], [])


@pytest.mark.parametrize(
    "fields",
    [
        {"check": ""},
        {"severity": "high"},
        {"message": "\0"},
        {"message": "x" * 4001},
        {"dag_id": "x" * 251},
        {"map_index": 2**31},
        {"at": "2026-03-01T00:00:00"},
        {"run_at": "0001-01-01T00:00:00+01:00"},
        {"tags": ["\ud800"]},
    ],
)
def test_a_check_result_that_could_not_be_stored_is_refused(fields):
    inbox, body = FakeInbox(), json.dumps(json.loads(CHECK_RESULT.to_json()) | fields).encode()
    assert post(inbox, body, signed(body)).status_code == 400
    assert (inbox.check_results, inbox.rejections) == ([], ["malformed"])
