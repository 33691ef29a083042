from dataclasses import replace

import pytest

from airflow_windsock.model.connections import Connection
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.wording import sample_message
from tests.support.http import PASS, SERVER_ERROR, Response
from tests.support.jira import FakeJira
from tests.support.messages import (
    AT,
    LOG_URL,
    FixedHost,
    channel,
    delivery,
    entry,
    follow_up,
    message,
    recovery,
)

NAME = "jira_service_management"


@pytest.fixture
def jira(monkeypatch):
    monkeypatch.setattr(f"airflow_windsock.notifiers.{NAME}.STATUS_INTERVAL", 0)
    with FakeJira() as jira:
        yield jira


@pytest.fixture
def sender(jira):
    return channel(NAME, jira.config)


def test_a_thread_is_one_alert_from_opening_to_closing(jira, sender):
    opening = message(severity="critical", labels={"dag_id": "etl", "pool": None})
    receipt, states = {}, []
    for sent in (opening, follow_up(), message(kind="acknowledged", acknowledged_by="ana"), recovery()):
        receipt = sender.send(delivery(sent, receipt))
        states.append([alert.status for alert in jira.alerts])
    assert states == [["open"], ["open"], ["acknowledged"], ["closed"]]
    [alert] = jira.alerts
    assert (alert.fields["message"], alert.fields["priority"]) == ("etl.load failed: KeyError: 'id'", "P1")
    assert alert.fields["details"] == {"rule": "task-failures", "severity": "critical", "dag_id": "etl"}
    assert LOG_URL in alert.fields["description"]
    assert alert.acknowledged_by == "ana"
    assert [note.splitlines()[0] for note in alert.notes] == [
        "etl.clean: 1 more failure",
        "etl.load recovered",
    ]


def test_nobody_is_paged_again_after_closing_it_there(jira, sender):
    receipt = sender.send(delivery())
    jira.alerts[0].status = "closed"
    sender.send(delivery(message(kind="reminder"), sender.send(delivery(follow_up(), receipt))))
    assert [alert.status for alert in jira.alerts] == ["closed"]


def test_a_follow_up_opens_the_alert_where_the_opening_never_arrived(jira, sender):
    sender.send(delivery(follow_up()))
    assert [alert.status for alert in jira.alerts] == ["open"]


@pytest.mark.parametrize(
    ("sent", "status"),
    [(sample_message("on-call", AT), "closed"), (message(acknowledged_by="ana"), "acknowledged")],
)
def test_an_action_waits_until_the_alert_exists(jira, sender, sent, status):
    jira.lag = 3
    sender.send(delivery(sent))
    assert [alert.status for alert in jira.alerts] == [status]


def test_an_alert_that_is_accepted_but_not_created_is_a_failure(jira, sender):
    jira.creates = False
    with pytest.raises(DeliveryError, match="did not create it") as raised:
        sender.send(delivery())
    assert raised.value.permanent


@pytest.mark.parametrize("fault", [Response(403), SERVER_ERROR])
def test_an_unreadable_status_fails_no_opening(jira, sender, fault):
    jira.fail_next(PASS, fault)
    sender.send(delivery(recovery(), sender.send(delivery())))
    assert [request.method for request in jira.requests] == ["POST", "GET", "POST"]
    assert [alert.status for alert in jira.alerts] == ["closed"]


def test_the_largest_message_fits_and_stays_text(jira, sender):
    huge = [entry(task_id=f"{n}{'<b>' * 80}", error="<a href=x>" * 9000) for n in range(9)]
    sender.send(delivery(message(*huge, labels={"error": "<i>" * 9000}, acknowledged_by="a" * 300)))
    [alert] = jira.alerts
    assert alert.status == "acknowledged"
    assert not any(tag in str(alert.fields) for tag in ("<a", "<b", "<i"))


def test_priorities_can_be_chosen(jira):
    channel(NAME, jira.config | {"priorities": {"warning": "P2"}}).send(delivery())
    assert jira.alerts[0].fields["priority"] == "P2"


@pytest.mark.parametrize("path", ["", "/", "/v2", "/v2/alerts"])
def test_opsgenie_is_reached_by_url_or_by_airflows_connection(path):
    with FakeJira(prefix="") as opsgenie:
        airflow = FixedHost({"c": Connection("opsgenie", opsgenie.url + path, password=opsgenie.api_key)})
        channel(NAME, opsgenie.config | {"url": opsgenie.url + path}).send(delivery())
        channel(NAME, {"conn_id": "c"}, airflow).send(delivery(recovery()))
    assert [alert.status for alert in opsgenie.alerts] == ["closed"]


def test_a_connection_without_a_key_is_explained():
    with pytest.raises(DeliveryError, match="API key in its password"):
        channel(NAME, {"conn_id": "c"}, FixedHost({"c": Connection("opsgenie")})).check()


@pytest.mark.parametrize(("status", "after"), [("closed", ["closed", "open"]), ("open", ["open"])])
def test_a_new_problem_pages_again_only_if_it_was_closed_there(jira, sender, status, after):
    receipt = sender.send(delivery())
    jira.alerts[0].status = status
    sender.send(delivery(replace(follow_up(), has_new_problem=True), receipt))
    assert [alert.status for alert in jira.alerts] == after
    assert len(jira.alerts[-1].notes) == 1
