"""The hooks' side of the ingest route, over real sockets."""

import socket
import time
from datetime import datetime, timezone
from threading import Event, Thread

import pytest

from airflow_windsock.ingest import client
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.listeners.sender import WAIT_BUDGET, SnapshotSender

SNAPSHOT = Snapshot(kind="dag", dag_id="etl", run_id="r1", at=datetime(2026, 3, 1, tzinfo=timezone.utc))


@pytest.fixture
def serve(monkeypatch):
    """Answer one request with these pieces of bytes, a tenth of a second apart."""
    ended = Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://user:hunter2@127.0.0.1:{server.getsockname()[1]}/windsock/ingest"
        monkeypatch.setattr(client, "ingest_url", lambda: url)
        monkeypatch.setattr(client, "ingest_secret", lambda: "hS1kq0bVx2")

        def answer(pieces):
            with server.accept()[0] as connection:
                connection.recv(65536)
                for piece in pieces:
                    connection.sendall(piece)
                    if ended.wait(0.1):
                        return

        yield lambda pieces: Thread(target=answer, args=[pieces], daemon=True).start()
        ended.set()


def test_an_answer_that_drips_for_ever_does_not_hold_the_task(serve):
    serve(iter(lambda: b"H", None))
    over = Event()  # the sender's thread outlives this test, and must not post to the next one's server
    sender = SnapshotSender(
        lambda snapshot, _: over.is_set() or client.post(snapshot.to_json().encode(), timeout=5)
    )
    began = time.monotonic()
    sender.send(SNAPSHOT, wait=True)  # the callback
    sender.send(SNAPSHOT, wait=True)  # the listener
    over.set()
    assert WAIT_BUDGET <= time.monotonic() - began < 2 * WAIT_BUDGET


def test_a_probe_passes_on_the_servers_reason_and_no_password(serve):
    serve([b"HTTP/1.1 401 No\r\nContent-Length: 16\r\n\r\nThe keys differ."])
    with pytest.raises(client.IngestError, match=r"^127\.0\.0\.1:\d+/windsock/ingest answered 401: .*differ"):
        client.probe()


def test_a_page_that_is_not_the_route_is_no_success(serve):
    serve([b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nLog in"])
    with pytest.raises(client.IngestError, match="answered 200"):
        client.probe()


def test_a_placeholder_key_signs_nothing(monkeypatch):
    monkeypatch.setattr(client, "ingest_secret", lambda: "{SECRET_KEY}")
    with pytest.raises(client.IngestError, match="placeholder"):
        client.probe()
