"""Mail through a real SMTP server that, like Microsoft 365, takes only XOAUTH2."""

import logging
from datetime import timedelta

import pytest

from airflow_windsock.model.connections import Connection
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.email.oauth2 import login_of
from tests.support.http import SERVER_ERROR, Response
from tests.support.messages import AT, FixedHost, channel, delivery
from tests.support.oauth2 import FakeTokenService
from tests.support.smtp import MailServer


@pytest.fixture
def microsoft():
    with FakeTokenService() as service:
        yield service


@pytest.fixture
def server(microsoft):
    with MailServer(tls="starttls", xoauth2=microsoft.allows) as server:
        yield server


@pytest.fixture
def mailer(server, microsoft):
    def make(login=microsoft.mailbox, password=None, **extra):
        connection = Connection(
            "smtp", server.host, server.port, None, login, password, microsoft.extra | extra
        )
        keys = {"to": "a@x.org", "ca_file": str(server.ca_file), "token_url": microsoft.token_url}
        return channel("email", keys, FixedHost({"smtp_default": connection}))

    return make


@pytest.fixture
def failure_of(caplog):
    caplog.set_level(logging.DEBUG, "airflow_windsock")
    caplog.set_level(logging.DEBUG, "httpx")

    def send(sender):
        with pytest.raises(DeliveryError) as caught:
            sender.send(delivery())
        assert "StandIn" not in str(caught.value) + caplog.text
        return caught.value

    return send


def test_one_token_serves_until_shortly_before_it_expires(mailer, server, microsoft, monkeypatch):
    email, tokens = mailer(scope="", access_token=None), []
    for minutes in (0, 50, 56):
        now = AT + timedelta(minutes=minutes)
        monkeypatch.setattr("airflow_windsock.notifiers.email.oauth2.wall_clock", lambda now=now: now)
        email.send(delivery())
        tokens.append(len(microsoft.tokens))
    assert tokens == [1, 1, 2]
    assert [(mail.sender, mail.encrypted) for mail in server.mails] == [(microsoft.mailbox, True)] * 3


def test_a_fixed_token_and_from_email_do_as_in_airflow(mailer, server, microsoft):
    microsoft.tokens.append("fixed")
    mailer(login=None, from_email=microsoft.mailbox, access_token="fixed").send(delivery())
    assert (len(server.mails), microsoft.requests) == (1, [])


def test_tokens_come_from_the_tenants_address_by_default(microsoft):
    login = login_of(Connection(login="me", extra=microsoft.extra), None)
    assert login.source.token_url == "https://login.microsoftonline.com/contoso/oauth2/v2.0/token"
    assert "StandIn" not in f"{login!r} {login.source!r}"


def test_a_wrong_secret_is_permanent_and_names_microsofts_code(mailer, failure_of):
    error = failure_of(mailer(client_secret="StandInWrong"))
    assert (error.permanent, "AADSTS7000215" in str(error)) == (True, True)


@pytest.mark.parametrize("fault", [SERVER_ERROR, Response(200, "<html>Sign in</html>")])
def test_a_token_service_that_fails_is_tried_again(mailer, server, microsoft, failure_of, fault):
    microsoft.fail_next(fault)
    email = mailer()
    assert not failure_of(email).permanent
    email.send(delivery())
    assert len(server.mails) == 1


def test_a_mailbox_that_was_not_granted_is_explained(mailer, failure_of):
    error = failure_of(mailer(login="other@contoso.example"))
    assert error.permanent
    assert "(535 5.7.3)" in str(error)
    assert "SMTP.SendAsApp" in str(error)


def test_a_cached_token_that_is_refused_is_replaced(mailer, server, microsoft, failure_of):
    email = mailer()
    email.send(delivery())
    microsoft.tokens.clear()
    assert not failure_of(email).permanent
    email.send(delivery())
    assert len(server.mails) == 2


def test_a_password_is_refused_with_the_fix(mailer, failure_of):
    error = failure_of(mailer(password="StandInSecret", auth_type="basic"))
    assert "(550 5.7.30)" in str(error)
    assert "auth_type oauth2" in str(error)


def test_a_server_without_xoauth2_is_explained(microsoft, failure_of):
    with MailServer(login=("me", "p")) as server:
        connection = Connection("smtp", server.host, server.port, login="me@x.org", extra=microsoft.extra)
        keys = {"to": "a@x.org", "conn_id": "c", "token_url": microsoft.token_url}
        assert "offers no OAuth2" in str(failure_of(channel("email", keys, FixedHost({"c": connection}))))
