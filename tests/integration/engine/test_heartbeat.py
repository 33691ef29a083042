"""The engine pings `heartbeat.url` only while it is healthy."""

import threading

import pytest

from airflow_windsock.store import outbox
from tests.support.http import DROP, SERVER_ERROR, Response, StandIn
from tests.support.rig import Rig, one_rule
from tests.support.timeline import failed
from tests.support.waiting import wait_for


class HeartbeatService(StandIn):
    def answer(self, request):
        return Response(200, "OK")


@pytest.fixture
def monitor():
    with HeartbeatService() as monitor:
        yield monitor


def watched(store, url):
    return Rig(store, one_rule() + f"\nheartbeat: {{url: '{url}/hunter2'}}")


def tick(rig, minute, *events):
    try:
        rig.tick(minute, *events)
    finally:
        wait_for(lambda: all(thread.name != "heartbeat" for thread in threading.enumerate()), "the ping")


def test_only_a_healthy_pass_pings_and_at_most_once_a_minute(store, monitor, monkeypatch):
    rig = watched(store, monitor.url)
    tick(rig, 0)
    tick(rig, 0.5)
    assert len(monitor.requests) == 1

    rig.airflow.readable = False
    tick(rig, 2)
    rig.airflow.readable = True
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "add", lambda *_: 1 / 0)
        tick(rig, 4, failed(4))
    assert rig.engine.deciding.fault
    assert len(monitor.requests) == 1

    tick(rig, 5)
    assert [request.path for request in monitor.requests] == ["/hunter2"] * 2


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("fault", "suffix"), [(SERVER_ERROR, ""), (DROP, ""), (DROP, "hunter2")])
def test_a_failed_ping_is_logged_without_its_address(store, monitor, caplog, fault, suffix):
    monitor.fail_next(fault)
    tick(watched(store, monitor.url + suffix), 0)

    assert "heartbeat.url" in caplog.text
    assert "hunter2" not in caplog.text
