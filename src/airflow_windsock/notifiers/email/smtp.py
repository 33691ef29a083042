"""This module sends one mail over SMTP, and classifies a failure as transient or permanent."""

import logging
import re
import smtplib
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from email.message import EmailMessage
from ipaddress import ip_address

from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.email.oauth2 import OAuth2Login, TokenCache
from airflow_windsock.notifiers.email.server import Server
from airflow_windsock.wording.text import line, listing

log = logging.getLogger(__name__)

Refusals = Mapping[str, tuple[int, bytes]]

# Seconds to wait for the answer to a whole mail. Giving up sooner sends it twice (RFC 5321, 4.5.3.2.6).
ACCEPTANCE_TIMEOUT = 600.0
_NO_SERVER = (
    "Airflow's [email] email_backend is not SMTP, and Windsock needs an SMTP server. "
    "Give the receiver a host or a conn_id."
)
_PLAIN_LOGIN = (
    "The mail server %s:%d offers no STARTTLS, so the login goes unencrypted. "
    'Write "tls: starttls" to forbid that, or "tls: none" to accept it.'
)


class _BorrowedLoginError(DeliveryError):
    """The login from Airflow's `[smtp]` settings failed, and no mail was sent."""


class _SmtpClient(smtplib.SMTP):
    """An SMTP client that connects when it is created, with or without implicit TLS."""

    def __init__(self, server: Server) -> None:
        self._server = server
        # The default name for EHLO comes from a DNS look-up that has no time limit.
        super().__init__(server.host, server.port, socket.gethostname(), server.timeout)
        if self.sock and "." not in self.local_hostname:
            # A strict relay refuses a bare name, such as a container's (RFC 5321, 2.3.5).
            address = self.sock.getsockname()[0]
            self.local_hostname = f"[IPv6:{address}]" if ":" in address else f"[{address}]"

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        sock = socket.create_connection((host, port), timeout)
        if self._server.tls == "implicit":
            return self._server.context.wrap_socket(sock, server_hostname=host)
        return sock

    def getreply(self) -> tuple[int, bytes]:
        code, words = super().getreply()
        if self.sock:  # 354 asks for the mail itself, so the next answer is the one that accepts it
            self.sock.settimeout(ACCEPTANCE_TIMEOUT if code == 354 else self._server.timeout)
        return code, words

    def login_by_token(self, user: str, token: str) -> None:
        self.ehlo_or_helo_if_needed()
        if "XOAUTH2" not in self.esmtp_features.get("auth", "").upper().split():
            raise smtplib.SMTPNotSupportedError("It offers no OAuth2 login.")
        # A token is too long for the command's own line. A second challenge is an error, and gets no text.
        answers = iter([f"user={user}\x01auth=Bearer {token}\x01\x01"])
        self.auth("XOAUTH2", lambda challenge=None: next(answers, ""), initial_response_ok=False)


def time_limit(server: Server) -> float:
    """Returns the seconds allowed for one mail. Only a server that answers byte by byte gets near it."""
    return ACCEPTANCE_TIMEOUT + 10 * server.timeout


def check(server: Server) -> None:
    """Raises `DeliveryError` if the server is only a guess and nothing listens there."""
    if server.is_guess:
        try:
            socket.create_connection((server.host, server.port), server.timeout).close()
        except OSError:
            raise DeliveryError(_NO_SERVER, permanent=True) from None


def send(server: Server, mail: EmailMessage, recipients: list[str], tokens: TokenCache) -> Refusals:
    """Sends the mail and returns the recipients that were refused. All others got it.

    If a login borrowed from `[smtp]` fails, it tries again without one, since many relays require none.
    """
    check(server)
    try:
        return _send_once(server, mail, recipients, tokens)
    except _BorrowedLoginError as error:
        login_error = error
    try:
        # It connects again, because a server may hang up after a failed login.
        refused = _send_once(replace(server, login=None), mail, recipients, tokens)
        if refused.keys() >= set(recipients):
            raise refusal(refused)
    except DeliveryError as error:
        permanent = login_error.permanent and error.permanent
        raise DeliveryError(f"{login_error} Without a login: {error}", permanent=permanent) from None
    log.warning("The mail was sent without a login, because Airflow's [smtp] login failed. %s", login_error)
    return refused


def _send_once(server: Server, mail: EmailMessage, recipients: list[str], tokens: TokenCache) -> Refusals:
    try:
        with closing(_SmtpClient(server)) as client:
            _start_tls(client, server)
            _log_in(client, server, tokens)
            refused = client.send_message(mail, server.sender.addr_spec, recipients)
            with suppress(OSError):  # the mail is accepted, and a failed QUIT must not send it again
                client.quit()
            return refused
    except smtplib.SMTPRecipientsRefused as error:
        # After a 421 the server has hung up, and that reply applies to the remaining recipients too.
        *_, last = error.recipients.values()
        return {address: error.recipients.get(address, last) for address in recipients}
    except (OSError, UnicodeError) as error:
        text, permanent = _explain(server, error)
        if isinstance(error, smtplib.SMTPAuthenticationError) and tokens.clear():
            permanent = False  # a new token may be accepted
        raise DeliveryError(text, permanent=permanent) from None


def _start_tls(client: _SmtpClient, server: Server) -> None:
    client.ehlo_or_helo_if_needed()
    if server.tls_optional and not client.has_extn("starttls"):
        log.warning(_PLAIN_LOGIN, server.host, server.port)
    elif server.tls == "starttls" and not _may_stay_plain(client, server):
        client.starttls(context=server.context)
        client.ehlo_or_helo_if_needed()


def _log_in(client: _SmtpClient, server: Server, tokens: TokenCache) -> None:
    if isinstance(server.login, OAuth2Login):
        client.login_by_token(server.login.user, tokens.get(server.login))
    elif server.login and not server.login_optional:
        client.login(*server.login)
    elif server.login and client.has_extn("auth"):
        try:
            client.login(*server.login)
        except (OSError, UnicodeError) as error:
            text, permanent = _explain(server, error)
            raise _BorrowedLoginError(text, permanent=permanent) from None


def _may_stay_plain(client: _SmtpClient, server: Server) -> bool:
    """Returns whether to skip Airflow's default STARTTLS, which a local relay seldom has or needs."""
    if server.tls_chosen or client.has_extn("starttls") or not client.sock:
        return False
    return ip_address(client.sock.getpeername()[0]).is_loopback


def _login_refusal(server: Server, error: smtplib.SMTPAuthenticationError) -> str:
    # Only the status code is repeated, as a server may quote the encoded password.
    found = re.match(r"\d+ [45]\.\d{1,3}\.\d{1,3}\b|\d+", _reply(error.smtp_code, error.smtp_error))
    status = found[0] if found else ""
    hint = "Check the username and password. Gmail takes only an app password."
    if isinstance(server.login, OAuth2Login):
        hint = "Check that the token is current, and that the application has SMTP.SendAsApp and the mailbox."
    elif status.endswith((" 5.7.30", " 5.7.139")):
        hint = "Microsoft 365 has turned passwords off. Use a Connection with auth_type oauth2."
    return f"refused the login ({status}). {hint}"


def _explain(server: Server, error: OSError | UnicodeError) -> tuple[str, bool]:
    """Returns the text of the error, and whether it is permanent."""
    it = f"The mail server {server.host}:{server.port}"
    match error:
        case smtplib.SMTPAuthenticationError(smtp_code=code):
            return f"{it} {_login_refusal(server, error)}", code >= 500
        case smtplib.SMTPResponseException(smtp_code=code, smtp_error=words):
            return f"{it} answered {_reply(code, words)}.", code >= 500
        case smtplib.SMTPNotSupportedError():
            return f"{it} lacks a feature: {error} Check port, tls and the login.", True
        case ssl.SSLCertVerificationError(verify_message=reason):
            hint = "Check host, or give its authority's certificate as ca_file."
            return f"{it} has a certificate that is not trusted: {reason.rstrip('.')}. {hint}", True
        case ssl.SSLError(reason="WRONG_VERSION_NUMBER"):
            return f"{it} does not start with TLS on this port. Try tls: starttls.", True
        case UnicodeError():
            return f"{it} cannot be used: the host name is malformed, or the login is not ASCII.", True
        case _:
            reason = line(str(error)).rstrip(".")
            return f"{it} did not take the mail: {reason}. Check host, port and tls.", False


def refusal(refused: Refusals) -> DeliveryError:
    who = listing([f"{address} ({_reply(*reply)})" for address, reply in refused.items()], room=600)
    permanent = all(code >= 500 for code, _ in refused.values())
    return DeliveryError(f"The mail did not reach {who}.", permanent=permanent)


def _reply(code: int, words: bytes | str) -> str:
    return line(f"{code} {words.decode(errors='replace') if isinstance(words, bytes) else words}", 200)
