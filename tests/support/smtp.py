"""A real SMTP server on loopback that keeps what it receives.

with MailServer(tls="starttls", login=("user", "secret")) as server:
    ...  # send to server.host and server.port, trusting server.ca_file
    [mail] = server.wait_for_mails(1)
    assert "etl.load" in mail.text
"""

import asyncio
import email
import email.policy
import ssl
import tempfile
import threading
from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Mail:
    sender: str
    recipients: list
    raw: bytes
    encrypted: bool

    @property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    @property
    def subject(self):
        return str(self.message["Subject"])

    @property
    def text(self):
        return self.message.get_body(["plain"]).get_content()

    @property
    def html(self):
        return self.message.get_body(["html"]).get_content()


class MailServer:
    """`tls` is "none", "starttls" or "implicit". The certificate is for 127.0.0.1 alone."""

    host = "127.0.0.1"

    def __init__(self, *, tls="none", login=None, port=0):
        self.tls, self.login, self.port = tls, login, port
        self.mails = []
        self.logins = []  # every attempt
        self.refuse = {}  # an address, and the reply to it, such as "550 No such user"
        self.delay = 0  # seconds before each reply to a recipient
        self.ca_file = None
        self._faults = deque()
        self._changed = threading.Condition()

    def __enter__(self):
        self._directory = tempfile.TemporaryDirectory()
        self._context = None if self.tls == "none" else self._make_context()
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(listening),), daemon=True)
        self._thread.start()
        assert listening.wait(10), "the mail server did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._directory.cleanup()

    def fail_next(self, *replies):
        """Each of the next mails is refused with one of these replies, such as "451 Try later"."""
        self._faults.extend(replies)

    def wait_for_mails(self, count, timeout=30):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self.mails) >= count, timeout)
        assert arrived, f"expected {count} mails, got {[mail.subject for mail in self.mails]}"
        return list(self.mails)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        await asyncio.sleep(self.delay)
        if self.login and not session.authenticated:
            return "530 Authentication required"
        if address in self.refuse:
            return self.refuse[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self._faults:
            return self._faults.popleft()
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        with self._changed:
            self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, envelope.content, encrypted))
            self._changed.notify_all()
        return "250 OK"

    async def _serve(self, listening):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        context = self._context if self.tls == "implicit" else None
        server = await self._loop.create_server(self._session, self.host, self.port, ssl=context)
        self.port = server.sockets[0].getsockname()[1]
        listening.set()
        await self._stop.wait()
        server.close()

    def _session(self):
        starttls = self.tls == "starttls"
        return SMTP(
            self,
            hostname="mail.test",
            tls_context=self._context if starttls else None,
            require_starttls=starttls,
            authenticator=self._authenticate,
            auth_require_tls=starttls,  # aiosmtpd does not count implicit TLS
        )

    def _authenticate(self, server, session, envelope, mechanism, data):
        self.logins.append((data.login.decode(), data.password.decode()))
        return AuthResult(success=self.logins[-1] == self.login, handled=False)

    def _make_context(self):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mail.test")])
        now, day = datetime.now(timezone.utc), timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(
                name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
            )
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ip_address(self.host))]), critical=False
            )
            .sign(key, hashes.SHA256())
        )
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        self.ca_file, key_file = (Path(self._directory.name, name) for name in ("ca.pem", "key.pem"))
        self.ca_file.write_bytes(certificate.public_bytes(pem))
        key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca_file, key_file)
        return context
