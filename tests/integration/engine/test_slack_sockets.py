"""Socket Mode against a real WebSocket server, through refreshes, drops and a change of engine."""

import logging
import threading
import time
from datetime import timedelta

import pytest
import sqlalchemy as sa
import yaml

from airflow_windsock.engine.process import Process
from airflow_windsock.engine.slack_sockets import LONGEST_UNRENEWED
from airflow_windsock.host import settings
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.installation import Installation
from airflow_windsock.notifiers.slack import socket_mode
from airflow_windsock.services import slack_clicks
from airflow_windsock.store import tables
from tests.support.http import SERVER_ERROR, rate_limited
from tests.support.reconciler_rig import ReconcilerRig
from tests.support.rig import Outcomes, Rig
from tests.support.slack_app import FakeSlackApp
from tests.support.timeline import at, failed
from tests.support.waiting import wait_for

pytestmark = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


def config(slack, **keys):
    receivers = {
        name: {"slack": slack.settings(channel, **{"app_token": slack.app_token, **keys})}
        for name, channel in {"team": "#data", "other": "#alerts"}.items()
    }
    rule = {"name": "rule", "when": "task_failed", "notify": "team"}
    return yaml.safe_dump({"receivers": receivers, "rules": [rule]})


@pytest.fixture
def slack(monkeypatch):
    monkeypatch.setattr(socket_mode, "FIRST_BACKOFF", 0.01)
    with FakeSlackApp() as slack:
        yield slack
        assert slack.refusals == []


@pytest.fixture
def rig(store, slack):
    rig = Rig(store, config(slack))
    yield rig
    rig.engine.slack_sockets.stop()


def verbs(rig):
    return [row.verb for row in rig.rows(tables.actions)]


def is_recorded(store):
    with store.reading() as db:
        return db.scalar(sa.select(tables.outbox.c.status)) == "sent"


def fault(rig):
    rig.wait(1)
    return rig.engine.slack_sockets.step.fault


def next_connection(slack, old):
    return wait_for(lambda: [each for each in slack.connections if each is not old], "a new connection")[0]


def test_two_receivers_share_a_connection_on_which_a_click_is_stored_and_then_acknowledged(
    rig, slack, caplog
):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "websockets")  # the stand-in's own
    caplog.handler.setLevel(logging.DEBUG)
    rig.tick(0, failed(0))
    slack.wait_for_connections(1)
    [post] = slack.posts
    stranger = slack.click(post, "Close the alert", workspace="T0THEIRS")

    assert slack.send(stranger)
    assert slack.private_answer(stranger) == slack_clicks.OTHER_WORKSPACE
    assert slack.send(slack.click(post, "Acknowledge"))
    assert verbs(rig) == ["ack"]
    rig.wait(1)

    assert "Acknowledged by ana (Slack)." in post.text
    [ticket] = slack.tickets
    assert [each for each in (ticket, slack.app_token, "ResponseSecret") if each in caplog.text] == []


def test_a_click_that_cannot_be_stored_is_not_acknowledged(rig, slack, monkeypatch):
    monkeypatch.setattr(slack_clicks, "TIME_LIMIT", 0.1)
    monkeypatch.setattr("tests.support.slack_app.ANSWER_WITHIN", 0.5)
    rig.tick(0, failed(0))
    slack.wait_for_connections(1)
    click = slack.click(slack.posts[0], "Acknowledge")

    with rig.store.writing():
        assert not slack.send(click)
        assert slack.private_answer(click) == slack_clicks.NOT_CONFIRMED


def test_during_a_refresh_both_connections_take_clicks(rig, slack):
    rig.tick(0, failed(0))
    [old] = slack.wait_for_connections(1)

    slack.disconnect(old, "warning")
    new = next_connection(slack, old)
    slack.disconnect(old, "refresh_requested")

    assert slack.send(slack.click(slack.posts[0], "Acknowledge"), old)
    assert slack.send(slack.click(slack.posts[0], "Silence 1h"), new)
    old.close()
    assert slack.wait_for_connections(1) == [new]
    assert (verbs(rig), len(slack.tickets), fault(rig)) == (["ack", "silence"], 2, None)


def test_a_dropped_connection_is_replaced_through_slacks_own_faults(rig, slack):
    rig.tick(0, failed(0))
    [old] = slack.wait_for_connections(1)
    slack.fail_next(SERVER_ERROR, rate_limited(0.1))

    slack.drop(old)

    assert slack.send(slack.click(slack.posts[0], "Acknowledge"), next_connection(slack, old))
    assert [request.path for request in slack.requests].count("/api/apps.connections.open") == 4
    assert (verbs(rig), fault(rig)) == (["ack"], None)


def test_socket_mode_that_is_turned_off_is_a_fault(rig, slack, monkeypatch):
    rig.tick(0)
    [connection] = slack.wait_for_connections(1)
    monkeypatch.setattr(socket_mode, "FIRST_BACKOFF", 60)

    slack.disconnect(connection, "link_disabled")

    assert "Socket Mode is turned off" in wait_for(lambda: fault(rig), "the fault")


def test_a_wrong_token_is_a_fault_that_stops_no_post_and_an_edit_takes_effect(rig, slack):
    rig.configure(config(slack, app_token="xapp-revoked"))
    rig.tick(0, failed(0))
    text = wait_for(lambda: fault(rig), "the fault")
    assert "Slack refused app_token (invalid_auth)" in text
    assert '"team"' in text
    assert "xapp-revoked" not in text
    assert len(slack.posts) == 1

    rig.configure(config(slack))
    assert fault(rig) is None
    slack.wait_for_connections(1)

    rig.configure(config(slack, app_token=""))
    rig.wait(1)
    slack.wait_for_connections(0)


def test_an_engine_that_cannot_renew_its_lease_hangs_up_without_a_pass_until_it_can(rig, slack):
    rig.tick(0, failed(0))
    slack.wait_for_connections(1)

    rig.uptime += LONGEST_UNRENEWED

    slack.wait_for_connections(0)
    rig.lease.renew()
    slack.wait_for_connections(1)
    assert slack.send(slack.click(slack.posts[0], "Acknowledge"))
    assert (verbs(rig), len(slack.tickets)) == (["ack"], 2)


def test_only_the_active_engine_connects_and_its_successor_takes_clicks_on_its_posts(
    store, store_url, slack, tmp_path, monkeypatch
):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    for name, stand_in in {"encrypt": str, "decrypt": str, "option": lambda *_: None}.items():
        monkeypatch.setattr(settings, name, stand_in)
    (tmp_path / "windsock.yaml").write_text(f"{config(slack)}store: {{url: '{store_url}'}}")
    airflows_url = f"sqlite:///{tmp_path / 'airflow.db'}"
    ReconcilerRig(airflows_url)
    outcomes, began = Outcomes(), time.monotonic()
    outcomes.recorded.append(failed(0))
    monkeypatch.setattr("airflow_windsock.engine.process.Reconciler", lambda *_, **__: outcomes)
    processes, threads = [], []

    def clock():
        return at(0) + timedelta(seconds=time.monotonic() - began)

    def start_engine():
        rested = threading.Semaphore(0)

        def rest(_seconds):
            rested.release()
            time.sleep(0.05)

        processes.append(Process(Installation(tmp_path / "windsock.yaml"), at(0), clock, rest))
        threads.append(threading.Thread(target=processes[-1].run, args=[Metadata(airflows_url)]))
        threads[-1].start()
        assert all(rested.acquire(timeout=30) for _ in range(3))

    try:
        start_engine()
        [first], [post] = slack.wait_for_connections(1), slack.wait_for_posts(1)
        wait_for(lambda: is_recorded(store), "the post to be recorded")
        start_engine()
        assert len(slack.tickets) == 1
        assert slack.send(slack.click(post, "Silence 1h"), first)

        processes[0].stop()
        second = next_connection(slack, first)
        assert slack.wait_for_connections(1) == [second]
        assert slack.send(slack.click(post, "Acknowledge"))
        slack.wait_for(lambda: "Acknowledged by ana (Slack). Silenced by ana (Slack)" in post.text)
    finally:
        for process, thread in zip(processes, threads, strict=True):
            process.stop()
            thread.join(30)
    slack.wait_for_connections(0)
