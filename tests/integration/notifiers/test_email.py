import logging

import pytest

from airflow_windsock.model.connections import Connection
from airflow_windsock.model.events import Context
from airflow_windsock.notifiers.attempt import attempt
from airflow_windsock.notifiers.channel import DeliveryError
from tests.support.messages import LOG_URL, FixedHost, channel, delivery, entry, follow_up, message, recovery
from tests.support.smtp import MailServer

LOGIN = ("me", "SECRET")
LOGIN_KEYS = {"username": "me", "password": "SECRET"}


@pytest.fixture
def server():
    with MailServer() as server:
        yield server


def mailer(server, airflow=None, **keys):
    return channel("email", {"to": "a@x.org", "host": server.host, "port": str(server.port)} | keys, airflow)


def failure_of(sender):
    with pytest.raises(DeliveryError) as caught:
        sender.send(delivery())
    return caught.value


def test_a_mail_has_text_and_html_and_uses_airflows_settings():
    with MailServer(tls="starttls", login=LOGIN) as server:
        options = {
            "smtp.smtp_host": server.host,
            "smtp.smtp_port": str(server.port),
            "smtp.smtp_mail_from": "Airflow <af@x.org>",
            "email.email_conn_id": "mail",
        }
        airflow = FixedHost({"mail": Connection(login="me", password="SECRET")}, options)
        keys = {"to": "Zoë <a@x.org>", "ca_file": str(server.ca_file)}
        channel("email", keys, airflow).send(delivery())
    [mail] = server.mails
    assert (mail.sender, mail.recipients, mail.encrypted) == ("af@x.org", ["a@x.org"], True)
    assert mail.subject == "[Airflow] etl.load failed"
    assert "KeyError: 'id'" in mail.text
    assert f'href="{LOG_URL.replace("&", "&amp;")}"' in mail.html


def test_later_mails_join_the_first_ones_thread(server):
    email, receipt = mailer(server), {}
    for sent in (message(), follow_up(), recovery()):
        receipt = email.send(delivery(sent, receipt))
    first, *later = (mail.message for mail in server.mails)
    assert len({mail["Message-ID"] for mail in (first, *later)}) == 3
    for mail in later:
        assert mail["In-Reply-To"] == first["Message-ID"]
        # What the first mail refers to links them where the server replaces `Message-ID`.
        assert mail["References"].split() == [first["References"], first["Message-ID"]]
        assert mail["Subject"] == f"Re: {first['Subject']}"
    assert server.mails[-1].text.startswith("etl.load recovered")


def test_a_repeated_attempt_keeps_its_message_id(server):
    sent = delivery()
    mailer(server).send(sent)
    mailer(server).send(sent)
    assert len({mail.message["Message-ID"] for mail in server.mails}) == 1


@pytest.mark.parametrize(
    "hostile",
    [
        "a\r\nX-Extra: 1",
        "a\u2028X-Extra: 1\n",
        "=?utf-8?q?a=0AX-Extra:_1?=",
        "==??utf-8?q?=0A?=",
        "é\ud800" * 300,
    ],
    ids=["line break", "line separator", "encoded word", "nested encoded word", "long and not UTF-8"],
)
def test_an_id_adds_no_header(server, hostile):
    sent = message(entry(dag_id=hostile, task_id=hostile, error=hostile))
    mailer(server).send(delivery(sent, mailer(server).send(delivery(sent))))
    assert len(server.mails) == 2
    for mail in server.mails:
        assert "X-Extra" not in mail.message
        assert mail.subject.isprintable()
        assert mail.subject.endswith(" failed")
        assert mail.raw.isascii()


def test_markup_stays_text_and_a_huge_error_is_shortened(server):
    hostile = '"><script>{{ 7 * 7 }}</script>.<script>'
    failure = entry(task_id=hostile, run_id=hostile, error=hostile * 2000)
    mailer(server).send(delivery(message(failure, entry(reason=hostile, location=hostile), rule=hostile)))
    [mail] = server.mails
    assert "<script" not in mail.html
    assert "&lt;script&gt;{{ 7 * 7 }}" in mail.html
    assert "shortened by" in mail.html
    assert "shortened by" in mail.text
    assert LOG_URL in mail.text


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_the_login_goes_only_to_a_trusted_certificate_for_that_host(tls):
    with MailServer(tls=tls, login=LOGIN) as server:
        keys = LOGIN_KEYS | {"tls": tls}
        trusting = keys | {"ca_file": str(server.ca_file)}
        assert "certificate that is not trusted" in str(failure_of(mailer(server, **keys)))
        assert "mismatch" in str(failure_of(mailer(server, **trusting, host="localhost")))
        assert server.logins == []
        mailer(server, **trusting).send(delivery())
    assert server.mails[0].encrypted


def test_airflows_own_switch_turns_verification_off():
    with MailServer(tls="starttls") as server:
        mailer(server, FixedHost(options={"email.ssl_context": "none"})).send(delivery())
    assert server.mails[0].encrypted


@pytest.mark.parametrize(("tls", "complaint"), [("starttls", "STARTTLS"), ("implicit", "Try tls: starttls")])
def test_chosen_tls_never_falls_back_to_plain_text(server, tls, complaint):
    assert complaint in str(failure_of(mailer(server, tls=tls, **LOGIN_KEYS)))
    assert server.mails == server.logins == []


def test_a_wrong_password_is_permanent_and_not_shown(caplog):
    caplog.set_level(logging.DEBUG, "airflow_windsock")
    with MailServer(login=("me", "other")) as server:
        error = failure_of(mailer(server, **LOGIN_KEYS))
    assert error.permanent
    assert "refused the login" in str(error)
    assert "SECRET" not in str(error) + caplog.text


@pytest.mark.parametrize(("reply", "permanent"), [("451 Try later", False), ("554 Spam", True)])
def test_a_refusal_is_classified_by_its_code(server, reply, permanent):
    server.fail_next(reply)
    of_mail = failure_of(mailer(server))
    server.refuse["a@x.org"] = reply
    for error in (of_mail, failure_of(mailer(server))):
        assert error.permanent is permanent
        assert reply in str(error)


def test_one_refused_recipient_is_noted_and_holds_up_no_other(server):
    server.refuse["gone@x.org"] = "550 No such user"
    mailer(server, to=["gone@x.org", "a@x.org"]).send(sent := delivery())
    assert server.mails[0].recipients == ["a@x.org"]
    assert "did not reach gone@x.org (550 No such user)" in sent.flaws["recipients"]


def test_a_server_that_hangs_up_among_the_recipients_has_reached_none_of_them(server):
    server.refuse["b@x.org"] = "421 Shutting down"
    error = failure_of(mailer(server, to=["a@x.org", "b@x.org", "c@x.org"]))
    assert (error.permanent, error.progress, server.mails) == (False, None, [])


def test_a_step_that_outlasts_airflows_timeout_is_tried_again(server):
    server.delay = 30
    error = failure_of(mailer(server, FixedHost(options={"smtp.smtp_timeout": "0.2"})))
    assert "timed out" in str(error)
    assert not error.permanent
    assert server.mails == []


def test_a_server_that_is_slow_to_accept_a_mail_is_waited_for(server):
    server.acceptance_delay = 1.2
    email = mailer(server, FixedHost({"c": Connection(extra={"timeout": 1})}), conn_id="c")
    attempt(lambda: email.send(delivery()), email.time_limit)
    assert len(server.mails) == 1


def test_the_time_limit_is_for_each_mail(server, monkeypatch):
    monkeypatch.setattr("airflow_windsock.notifiers.email.smtp.time_limit", lambda server: 1)
    server.acceptance_delay = 0.2
    owners = Context(emails=tuple(f"owner{number}@x.org" for number in range(5)))
    email = mailer(server, to_task=True)
    attempt(lambda: email.send(delivery(message(entry(context=owners)))), email.time_limit)
    assert len(server.mails) == 6
    server.acceptance_delay = 30
    assert "No whole answer" in str(failure_of(email))


@pytest.mark.parametrize(("name", "greeting"), [("pod-7", "[127.0.0.1]"), ("af.x.org", "af.x.org")])
def test_the_greeting_is_a_full_name_or_an_address(server, monkeypatch, name, greeting):
    monkeypatch.setattr("socket.gethostname", lambda: name)
    mailer(server).send(delivery())
    assert (server.greetings, len(server.mails)) == ([greeting], 1)


def test_another_backends_key_is_no_login_and_no_server_is_a_permanent_fault():
    with MailServer() as server:
        options = {
            "email.email_backend": "airflow.providers.amazon.aws.utils.emailer.send_email",
            "email.email_conn_id": "aws_default",
            "smtp.smtp_port": str(server.port),
        }
        airflow = FixedHost({"aws_default": Connection("aws", login="AKIA", password="SECRET")}, options)
        email = channel("email", {"to": "a@x.org"}, airflow)
        email.check()
        email.send(delivery())
    assert (len(server.mails), server.logins) == (1, [])
    with pytest.raises(DeliveryError, match="email_backend is not SMTP"):
        email.check()
    assert failure_of(email).permanent


def test_a_mail_with_no_valid_address_is_not_sent(server):
    email = channel("email", {"to_task": True, "host": server.host, "port": server.port})
    with pytest.raises(DeliveryError, match="which is no address") as caught:
        email.send(delivery(message(entry(context=Context(emails=("ana",))))))
    assert caught.value.permanent


def test_a_server_that_is_down_is_tried_again():
    with MailServer() as server:
        email = mailer(server)
    assert not failure_of(email).permanent


@pytest.mark.parametrize("tls", ["none", "starttls"])
def test_where_airflow_has_tls_off_a_login_uses_starttls_if_it_is_offered(tls, monkeypatch, caplog):
    # As for a relay on another machine.
    monkeypatch.setattr("airflow_windsock.notifiers.email.smtp._may_stay_plain", lambda *_: False)
    with MailServer(tls=tls, login=LOGIN) as server:
        mailer(server, FixedHost(options={"smtp.smtp_starttls": "False"}), **LOGIN_KEYS).send(delivery())
    assert [mail.encrypted for mail in server.mails] == [tls == "starttls"]
    assert ("the login goes unencrypted" in caplog.text) is (tls == "none")


@pytest.mark.parametrize("offers_login", [True, False])
def test_the_login_in_airflows_settings_is_given_only_where_one_is_offered(offers_login, monkeypatch):
    async def handle_ehlo(self, *arguments, handle=MailServer.handle_EHLO):
        return [each for each in await handle(self, *arguments) if offers_login or "AUTH" not in each]

    monkeypatch.setattr(
        MailServer, "handle_EHLO", lambda self, a, b, c, d, e: handle_ehlo(self, a, b, c, d, e)
    )
    with MailServer(tls="starttls", login=LOGIN if offers_login else None) as server:
        options = {"smtp.smtp_host": server.host, "smtp.smtp_port": str(server.port)}
        mailer(server, FixedHost(options=options, login=LOGIN), ca_file=str(server.ca_file)).send(delivery())
    assert (len(server.mails), server.logins) == (1, [LOGIN] * offers_login)


def borrowing_mailer(server, password):
    options = {"smtp.smtp_host": server.host, "smtp.smtp_port": str(server.port)}
    return mailer(server, FixedHost(options=options, login=("me", password)), ca_file=str(server.ca_file))


@pytest.mark.parametrize(
    ("password", "reply", "cause"),
    [
        ("STALE", None, "refused the login (535 5.7.8)"),
        ("STALE", "454 4.7.0 Try later", "refused the login (454 4.7.0)"),
        ("STALE-é", None, "the login is not ASCII"),
    ],
)
def test_a_relay_that_requires_no_login_gets_the_mail_when_airflows_login_fails(
    password, reply, cause, caplog
):
    with MailServer(tls="starttls", login=LOGIN) as server:
        server.requires_login, server.login_refusal = False, reply
        borrowing_mailer(server, password).send(delivery())
    assert [(mail.recipients, mail.encrypted) for mail in server.mails] == [(["a@x.org"], True)]
    assert "sent without a login" in caplog.text
    assert cause in caplog.text
    assert "STALE" not in caplog.text


@pytest.mark.parametrize(("reply", "permanent"), [(None, True), ("454 4.7.0 Try later", False)])
def test_a_relay_that_requires_a_login_reports_why_airflows_login_failed(reply, permanent):
    with MailServer(tls="starttls", login=LOGIN) as server:
        server.login_refusal = reply
        error = failure_of(borrowing_mailer(server, "STALE"))
    assert "refused the login" in str(error)
    assert "530 Authentication required" in str(error)
    assert (error.permanent, server.mails) == (permanent, [])


def test_a_receivers_own_login_is_never_dropped():
    with MailServer(login=("me", "other")) as server:
        server.requires_login = False
        assert "refused the login" in str(failure_of(mailer(server, **LOGIN_KEYS)))
    assert server.mails == []
