"""A DAG's own settings: its tasks' email lists, and its owners."""

from dataclasses import replace

import pytest

from airflow_windsock.model.events import Context
from airflow_windsock.notifiers.channel import DeliveryError
from tests.support.messages import channel, delivery, digest, entry, group, message, recovery, report
from tests.support.slack import FakeSlack
from tests.support.smtp import MailServer


def failure_for(*emails, **event):
    return entry(context=Context(emails=emails), **event)


TWO_TEAMS = (failure_for("a@x.org", dag_id="sales"), failure_for("b@x.org", dag_id="payroll"))


@pytest.fixture
def server():
    with MailServer() as server:
        yield server


def mailer(server, **keys):
    return channel("email", {"to_task": True, "host": server.host, "port": server.port} | keys)


def test_each_address_is_notified_only_of_its_own_tasks_in_a_thread_of_its_own(server):
    email = mailer(server, to="all@x.org")
    receipt = email.send(delivery(message(*TWO_TEAMS)))
    email.send(delivery(message(*TWO_TEAMS, kind="recovered", reason="recovered"), receipt))

    assert [(mail.recipients, mail.subject) for mail in server.mails[:3]] == [
        (["all@x.org"], "[Airflow] 2 tasks in 2 DAGs failed"),
        (["a@x.org"], "[Airflow] sales.load failed"),
        (["b@x.org"], "[Airflow] payroll.load failed"),
    ]
    assert not any(b"payroll" in mail.raw for mail in server.mails if mail.recipients == ["a@x.org"])
    assert [mail.message["In-Reply-To"] for mail in server.mails[3:]] == [
        mail.message["Message-ID"] for mail in server.mails[:3]
    ]


@pytest.mark.parametrize("kind", ["task", "condition"])
def test_a_digest_is_divided_too(server, kind):
    emails = {"sales": ("a@x.org",), "payroll": ("b@x.org",)}
    storm = group(
        ["sales", "payroll"],
        emails=emails,
        kind=kind,
        error="OSError: sales_db",
        error_type="OSError",
        context=TWO_TEAMS[0].latest.context,
    )
    mailer(server).send(delivery(digest(storm)))
    a, b = server.mails
    assert (a.subject, b.subject) == ("[Airflow] 1 DAG: OSError: sales_db", "[Airflow] 1 DAG: OSError")
    assert (b"payroll" in a.raw, b"sales" in b.raw) == (False, False)


def test_with_nobody_to_write_to_there_is_nothing_to_send(server):
    assert not any(map(mailer(server).wants, [message(), report(), digest(group(["etl"]))]))


def test_an_address_in_to_gets_one_mail(server):
    mailer(server, to="A@x.org").send(delivery(message(TWO_TEAMS[0])))
    assert len(server.mails) == 1


def test_a_retry_sends_only_the_mails_that_have_not_arrived(server):
    server.refuse["a@x.org"] = "451 Try later"
    first = delivery(message(*TWO_TEAMS))
    with pytest.raises(DeliveryError) as raised:
        mailer(server).send(first)
    server.refuse.clear()
    mailer(server).send(replace(first, receipt=raised.value.progress))
    assert [mail.recipients for mail in server.mails] == [["b@x.org"], ["a@x.org"]]


def test_a_bad_address_in_a_dag_holds_up_no_other(server):
    server.refuse["gone@x.org"] = "550 No such user"
    sent = delivery(message(failure_for("a@x.org\nBcc: spy@x.org", "gone@x.org", "z@x.org")))
    mailer(server).send(sent)
    assert [mail.recipients for mail in server.mails] == [["z@x.org"]]
    assert "which is no address" in sent.flaws["recipients"]
    assert "550 No such user" in sent.flaws["recipients"]


def test_owners_are_mentioned_by_a_failure_and_not_by_its_recovery():
    with FakeSlack() as slack:
        ids = {"data": "S0DATA", "ana": "U0ANA", "bo": "U0BO"}
        sender = channel("slack", {"webhook_url": slack.webhook_url, "mentions": ids})
        sender.send(delivery(message(entry(owners=("data", "ana", "<!here>")))))
        sender.send(delivery(recovery()))
    assert [post.mentions for post in slack.posts] == [["<!subteam^S0DATA>", "<@U0ANA>"], []]
