"""One conversation with a mail server, and what its failure means."""

import smtplib
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from email.message import EmailMessage
from ipaddress import ip_address

from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.deadline import Deadline
from airflow_windsock.notifiers.email.server import Server
from airflow_windsock.notifiers.text import line, listing

Refusals = Mapping[str, tuple[int, bytes]]


class _Client(smtplib.SMTP):
    """Connects at once, with or without TLS, and gives all its steps one time limit together."""

    def __init__(self, server: Server, deadline: Deadline) -> None:
        self._server = server
        self._deadline = deadline
        # The default name for EHLO comes from a DNS look-up that has no time limit.
        super().__init__(server.host, server.port, socket.gethostname(), self._deadline.remaining())

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        sock = socket.create_connection((host, port), timeout)
        if self._server.tls == "implicit":
            return self._server.context.wrap_socket(sock, server_hostname=host)
        return sock

    def getreply(self) -> tuple[int, bytes]:
        if self.sock:
            self.sock.settimeout(self._deadline.remaining())
        return super().getreply()


def send(server: Server, mail: EmailMessage, recipients: list[str], deadline: Deadline) -> Refusals:
    """Returns the recipients that were refused. All others got the mail."""
    try:
        with closing(_Client(server, deadline)) as client:
            client.ehlo_or_helo_if_needed()
            if server.tls == "starttls" and not _may_stay_plain(client, server):
                client.starttls(context=server.context)
            if server.login:
                client.login(*server.login)
            refused = client.send_message(mail, server.sender.addr_spec, recipients)
            with suppress(OSError):  # the mail is accepted, and a failed goodbye must not send it again
                client.quit()
            return refused
    except smtplib.SMTPRecipientsRefused as error:
        # After a 421 the server has hung up, and that answer stands for those not yet refused.
        *_, last = error.recipients.values()
        return {address: error.recipients.get(address, last) for address in recipients}
    except (OSError, UnicodeError) as error:
        reason, permanent = _explain(error)
        text = f"The mail server {server.host}:{server.port} {reason}"
        raise DeliveryError(text, permanent=permanent) from None


def _may_stay_plain(client: _Client, server: Server) -> bool:
    """Airflow asks for STARTTLS by default. A relay on this machine seldom has it, and needs none."""
    if server.tls_chosen or client.has_extn("starttls") or not client.sock:
        return False
    return ip_address(client.sock.getpeername()[0]).is_loopback


def _explain(error: OSError | UnicodeError) -> tuple[str, bool]:
    """The end of a sentence about the server, and whether trying again is useless."""
    match error:
        case smtplib.SMTPAuthenticationError(smtp_code=code):
            # Its own words are left out, as a server may quote the encoded password.
            return f"refused the login ({code}). Check the username and password.", code >= 500
        case smtplib.SMTPResponseException(smtp_code=code, smtp_error=words):
            return f"answered {_reply(code, words)}.", code >= 500
        case smtplib.SMTPNotSupportedError():
            return f"lacks a feature: {error} Check port, tls and the login.", True
        case ssl.SSLCertVerificationError():
            way_out = "Check host, or give its authority's certificate as ca_file."
            return (
                f"has a certificate that is not trusted: {error.verify_message.rstrip('.')}. {way_out}",
                True,
            )
        case ssl.SSLError(reason="WRONG_VERSION_NUMBER"):
            return "does not start with TLS on this port. Try tls: starttls.", True
        case UnicodeError():
            return "cannot be used: the host name is malformed, or the login is not ASCII.", True
        case _:
            return f"did not take the mail: {line(str(error)).rstrip('.')}. Check host, port and tls.", False


def refusal(refused: Refusals) -> DeliveryError:
    who = listing([f"{address} ({_reply(*reply)})" for address, reply in refused.items()], room=600)
    permanent = all(code >= 500 for code, _ in refused.values())
    return DeliveryError(f"The mail did not reach {who}.", permanent=permanent)


def _reply(code: int, words: bytes | str) -> str:
    return line(f"{code} {words.decode(errors='replace') if isinstance(words, bytes) else words}", 200)
