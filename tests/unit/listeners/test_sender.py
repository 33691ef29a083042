from threading import Event

import pytest

from airflow_windsock.listeners import sender
from airflow_windsock.listeners.sender import BUDGET_PERIOD, MAX_QUEUED, WAIT_BUDGET, SnapshotSender


class Time:
    """A clock that moves only while the sender's caller waits, in vain."""

    def __init__(self):
        self.now = 0

    def wait(self, seconds):
        self.now += seconds
        return False

    def set(self):
        pass


@pytest.fixture
def stuck():
    """A delivery that hangs until the test ends."""
    release = Event()
    yield lambda *_: release.wait()
    release.set()


def test_a_waiting_caller_returns_after_the_delivery():
    delivered = []
    SnapshotSender(lambda snapshot, _: delivered.append(snapshot)).send("one", wait=True)
    assert delivered == ["one"]


def test_all_hooks_and_callbacks_of_a_process_share_one_limit(monkeypatch, stuck):
    time = Time()
    monkeypatch.setattr(sender, "Event", lambda: time)
    snapshot_sender = SnapshotSender(stuck, clock=lambda: time.now)

    for _ in range(100):
        snapshot_sender.send("snapshot", wait=True)
    assert time.now == WAIT_BUDGET < 2

    time.now = BUDGET_PERIOD
    snapshot_sender.send("snapshot", wait=True)
    assert time.now == BUDGET_PERIOD + WAIT_BUDGET


def test_a_full_queue_drops_the_snapshot_rather_than_block(stuck, caplog):
    snapshot_sender = SnapshotSender(stuck)
    for _ in range(MAX_QUEUED + 2):
        snapshot_sender.send("snapshot", wait=False)
    assert "too many are queued" in caplog.text


def test_a_delivery_that_raises_does_not_stop_the_next():
    delivered = []
    snapshot_sender = SnapshotSender(lambda number, _: delivered.append(1 / number))
    snapshot_sender.send(0, wait=True)
    snapshot_sender.send(1, wait=True)
    assert delivered == [1]
