"""This module picks the mail server and login from the receiver's keys, a Connection and `[smtp]`.

They take precedence in that order.
"""

import ssl
from dataclasses import dataclass, field
from email.headerregistry import Address

from airflow_windsock.model.connections import Connection
from airflow_windsock.notifiers.channel import DeliveryError, Host, require_connection
from airflow_windsock.notifiers.email import oauth2
from airflow_windsock.notifiers.email.oauth2 import OAuth2Login
from airflow_windsock.notifiers.email.settings import EmailSettings, Tls, mailbox
from airflow_windsock.notifiers.tls import verifying_context

_IMPLICIT_TLS_PORT = 465
_PORTS: dict[Tls, int] = {"implicit": _IMPLICIT_TLS_PORT, "starttls": 587, "none": 25}
_SMTP_BACKEND = "airflow.utils.email.send_email_smtp"
_DEFAULT_CONN_ID = "smtp_default"
DEFAULT_TIMEOUT = 30.0  # seconds, as in Airflow
MAX_TIMEOUT = 600.0

Login = tuple[str, str] | OAuth2Login


@dataclass(frozen=True, kw_only=True)
class Server:
    host: str
    port: int
    tls: Tls
    tls_chosen: bool  # by the receiver's own key
    tls_optional: bool  # nobody asked for it, and it is tried only to protect the login
    context: ssl.SSLContext
    sender: Address
    login: Login | None = field(repr=False)
    login_optional: bool  # it is borrowed from `[smtp]`, and the server may require none
    timeout: float  # seconds, for each step
    # Airflow mails through another backend and nothing names a server, so localhost is only a guess.
    is_guess: bool


def resolve(settings: EmailSettings, airflow: Host) -> Server:
    airflow_host = airflow.option("smtp", "smtp_host") or "localhost"
    other_backend = (airflow.option("email", "email_backend") or _SMTP_BACKEND) != _SMTP_BACKEND
    connection = _connection(settings, airflow, airflow_host, other_backend=other_backend)
    # Older Airflows take only the login from their default Connection, and the server from [smtp].
    like_airflow = not (settings.conn_id or other_backend) and airflow.mails_by_connection()
    only_connection = bool(settings.conn_id) or airflow_host == "localhost"
    connection_host = connection.host if only_connection or like_airflow else None
    host = settings.host or connection_host or airflow_host
    if connection_host and (only_connection or _decides_port(connection, settings, airflow, airflow_host)):
        inherited_from, port, inherited_tls = connection_host, connection.port, _connection_tls(connection)
    else:
        inherited_from, port, inherited_tls = airflow_host, _airflow_port(airflow), _airflow_tls(airflow)
    own_login, tls = _login(settings, connection), inherited_tls
    if host != inherited_from:
        port, tls = _for_another_server(settings, port, tls, has_login=own_login is not None)
    port = settings.port or port
    tls = settings.tls or ("implicit" if port == _IMPLICIT_TLS_PORT else tls)
    port = port or _PORTS[tls]
    tls_optional = settings.tls is None and (inherited_tls, tls) == ("none", "starttls")
    login = own_login or (_airflow_login(airflow, port, tls) if host == airflow_host else None)
    return Server(
        host=host,
        port=port,
        tls=tls,
        tls_chosen=settings.tls is not None,
        tls_optional=tls_optional,
        context=_context(settings, connection, airflow, tls_optional=tls_optional),
        sender=_sender(settings, connection, airflow, login, like_airflow=like_airflow),
        login=login,
        login_optional=own_login is None,
        timeout=_timeout(connection, airflow),
        is_guess=other_backend and airflow_host == "localhost" and not (settings.host or connection.host),
    )


def _connection(
    settings: EmailSettings, airflow: Host, airflow_host: str, *, other_backend: bool
) -> Connection:
    if settings.conn_id:
        return require_connection(airflow, settings.conn_id)
    # A receiver that describes its server in full is reached even while Airflow's Connections cannot be read.
    if settings.host and settings.port and settings.sender and (settings.tls or settings.username):
        return Connection()
    conn_id = airflow.option("email", "email_conn_id") or _DEFAULT_CONN_ID
    default = airflow.connection(conn_id) or Connection()
    if other_backend and not _may_be_for_smtp(conn_id, default):
        return Connection()  # it holds that backend's key, such as one for AWS
    # Airflow's login is for Airflow's server, and must not go to another.
    return default if settings.host in (None, default.host or airflow_host) else Connection()


def _may_be_for_smtp(conn_id: str, connection: Connection) -> bool:
    """Returns whether the Connection may hold an SMTP login. Airflow 2 takes one from any type."""
    if conn_id == _DEFAULT_CONN_ID:
        return connection.conn_type != "aws"
    return (connection.conn_type or "generic") in ("smtp", "email", "generic")


def _decides_port(connection: Connection, settings: EmailSettings, airflow: Host, airflow_host: str) -> bool:
    """Returns whether the Connection sets port and TLS. Without a port, it yields to a usable `[smtp]`."""
    if connection.port:
        return True
    is_named_elsewhere = connection.host in (airflow_host, settings.host)
    return not (is_named_elsewhere or settings.port or _airflow_port(airflow) != _PORTS["none"])


def _airflow_login(airflow: Host, port: int, tls: Tls) -> Login | None:
    """Returns `[smtp]`'s login, but only for its own port, and without TLS only if Airflow uses none."""
    login = airflow.smtp_login()
    if login and port == _airflow_port(airflow) and (tls != "none" or _airflow_tls(airflow) == "none"):
        return login
    return None


def _for_another_server(
    settings: EmailSettings, port: int | None, tls: Tls, *, has_login: bool
) -> tuple[int | None, Tls]:
    """Adapts Airflow's port and TLS mode, so that they can be defaults for the receiver's own server."""
    plain_ports = (_PORTS["none"], _PORTS["starttls"])
    if (tls == "none" and has_login) or (tls == "implicit" and settings.port in plain_ports):
        tls = "starttls"
    if settings.tls and port in (plain_ports if settings.tls == "implicit" else [_IMPLICIT_TLS_PORT]):
        port = _PORTS[settings.tls]
    return port, tls


def _connection_tls(connection: Connection) -> Tls:
    no_implicit, no_starttls = (_is_true(connection.extra.get(key)) for key in ("disable_ssl", "disable_tls"))
    if no_implicit:
        return "none" if no_starttls else "starttls"
    # Both are on in a new Connection, which no server can do, so the port decides.
    return "implicit" if no_starttls or connection.port is None else "starttls"


def _airflow_tls(airflow: Host) -> Tls:
    if _is_true(airflow.option("smtp", "smtp_ssl")):
        return "implicit"
    return "starttls" if _is_true(airflow.option("smtp", "smtp_starttls") or True) else "none"


def _airflow_port(airflow: Host) -> int:
    port = (airflow.option("smtp", "smtp_port") or "25").strip()
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise DeliveryError("Airflow's [smtp] smtp_port is not a port number. Correct it.", permanent=True)
    return int(port)


def _timeout(connection: Connection, airflow: Host) -> float:
    try:
        seconds = float(connection.extra.get("timeout") or airflow.option("smtp", "smtp_timeout") or 0)
    except (TypeError, ValueError):
        return DEFAULT_TIMEOUT
    return min(seconds, MAX_TIMEOUT) if seconds > 0 else DEFAULT_TIMEOUT


def _is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "t", "1")


def _context(
    settings: EmailSettings, connection: Connection, airflow: Host, *, tls_optional: bool
) -> ssl.SSLContext:
    choice = connection.extra.get("ssl_context") or airflow.option("email", "ssl_context")
    # Where plain text would do, an unknown certificate is no reason to send nothing (RFC 7435).
    if (choice == "none" or tls_optional) and not settings.ca_file:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context
    try:
        return verifying_context(settings.ca_file)
    except OSError as error:
        text = f'Cannot read the ca_file "{settings.ca_file}": {error.strerror}. Give the path of a PEM file.'
        raise DeliveryError(text, permanent=True) from None


def _sender(
    settings: EmailSettings, connection: Connection, airflow: Host, login: Login | None, *, like_airflow: bool
) -> Address:
    configured = airflow.option("email", "from_email")
    sender = (
        settings.sender
        or (like_airflow and configured)
        or connection.extra.get("from_email")
        or configured
        # Microsoft 365 lets a mailbox send only as itself, unless it was given more rights.
        or (isinstance(login, OAuth2Login) and login.user)
        or airflow.option("smtp", "smtp_mail_from")
        or "airflow@example.com"
    )
    try:
        return mailbox(str(sender))
    except ValueError as error:
        raise DeliveryError(
            f"Airflow's sender {error}, or give the receiver a from.", permanent=True
        ) from None


def _login(settings: EmailSettings, connection: Connection) -> Login | None:
    if settings.username and settings.password:
        return settings.username, settings.password.get_secret_value()
    if connection.extra.get("auth_type") == "oauth2":
        return oauth2.login_of(
            connection, settings.token_url.get_secret_value() if settings.token_url else None
        )
    return (connection.login, connection.password) if connection.login and connection.password else None
