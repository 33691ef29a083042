"""Which mail server to use, and how: the receiver's keys, then a Connection, then Airflow's settings."""

import ssl
from dataclasses import dataclass, field
from email.headerregistry import Address

from airflow_windsock.connections import Connection
from airflow_windsock.notifiers.channel import DeliveryError, Host, require_connection
from airflow_windsock.notifiers.email.settings import EmailSettings, Tls, mailbox

_IMPLICIT_TLS_PORT = 465
_PORTS: dict[Tls, int] = {"implicit": _IMPLICIT_TLS_PORT, "starttls": 587, "none": 25}


@dataclass(frozen=True, kw_only=True)
class Server:
    host: str
    port: int
    tls: Tls
    tls_chosen: bool  # by the receiver's own key
    context: ssl.SSLContext
    sender: Address
    login: tuple[str, str] | None = field(repr=False)


def resolve(settings: EmailSettings, airflow: Host) -> Server:
    airflow_host = airflow.option("smtp", "smtp_host") or "localhost"
    connection = _connection(settings, airflow, airflow_host)
    # Airflow's own mail takes only the login from its default Connection, unless [smtp] was left as it came.
    if connection.host and (settings.conn_id or airflow_host == "localhost"):
        host, port, tls = connection.host, connection.port, _connection_tls(connection)
    else:
        host, port, tls = airflow_host, _airflow_port(airflow), _airflow_tls(airflow)
    port = settings.port or port
    tls = settings.tls or ("implicit" if port == _IMPLICIT_TLS_PORT else tls)
    return Server(
        host=settings.host or host,
        port=port or _PORTS[tls],
        tls=tls,
        tls_chosen=settings.tls is not None,
        context=_context(settings, connection, airflow),
        sender=_sender(settings, connection, airflow),
        login=_login(settings, connection),
    )


def _connection(settings: EmailSettings, airflow: Host, airflow_host: str) -> Connection:
    if settings.conn_id:
        return require_connection(airflow, settings.conn_id)
    # A receiver that describes its server in full is reached even while Airflow's Connections cannot be read.
    if settings.host and settings.port and settings.sender and (settings.tls or settings.username):
        return Connection()
    default = airflow.connection(airflow.option("email", "email_conn_id") or "smtp_default") or Connection()
    # Airflow's login is for Airflow's server, and must not go to another.
    return default if settings.host in (None, default.host or airflow_host) else Connection()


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


def _is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "t", "1")


def _context(settings: EmailSettings, connection: Connection, airflow: Host) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        text = f'Cannot read the ca_file "{settings.ca_file}": {error.strerror}. Give the path of a PEM file.'
        raise DeliveryError(text, permanent=True) from None
    choice = connection.extra.get("ssl_context") or airflow.option("email", "ssl_context")
    if choice == "none" and not settings.ca_file:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _sender(settings: EmailSettings, connection: Connection, airflow: Host) -> Address:
    sender = (
        settings.sender
        or connection.extra.get("from_email")
        or airflow.option("email", "from_email")
        or airflow.option("smtp", "smtp_mail_from")
        or "airflow@example.com"
    )
    try:
        return mailbox(str(sender))
    except ValueError as error:
        raise DeliveryError(
            f"Airflow's sender {error}, or give the receiver a from.", permanent=True
        ) from None


def _login(settings: EmailSettings, connection: Connection) -> tuple[str, str] | None:
    if settings.username and settings.password:
        return settings.username, settings.password.get_secret_value()
    if connection.extra.get("auth_type") == "oauth2":
        text = "The SMTP Connection uses OAuth2, which Windsock cannot. Give a username and password."
        raise DeliveryError(text, permanent=True)
    return (connection.login, connection.password) if connection.login and connection.password else None
