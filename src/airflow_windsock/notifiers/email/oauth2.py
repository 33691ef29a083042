"""This module gets OAuth2 tokens for a mail server, using the extras of Airflow's SMTP Connection."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from urllib.parse import quote, urlencode

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.model.connections import Connection
from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import DeliveryError

SERVICE = "The OAuth2 token service"
TOKEN_URL = "https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"
SCOPE = "https://outlook.office.com/.default"
RENEW_EARLY = timedelta(minutes=5)


@dataclass(frozen=True)
class OAuth2Client:
    """An application's credentials, for the client-credentials flow."""

    token_url: str = field(repr=False)
    id: str
    secret: str = field(repr=False)
    scope: str


@dataclass(frozen=True)
class OAuth2Login:
    user: str
    source: OAuth2Client | str = field(repr=False)  # where to get a token, or a fixed one


def login_of(connection: Connection, token_url: str | None) -> OAuth2Login:
    """Reads the Connection as Airflow's `SmtpHook` does. Its form saves an empty field as "" or null."""
    extra = {key: str(value).strip() for key, value in connection.extra.items() if value}
    user = connection.login or extra.get("from_email")
    if user and "access_token" in extra:
        return OAuth2Login(user, extra["access_token"])
    if user and extra.keys() >= {"client_id", "client_secret"}:
        url = token_url or TOKEN_URL.format(tenant=quote(extra.get("tenant_id", "common"), safe=""))
        return OAuth2Login(
            user, OAuth2Client(url, extra["client_id"], extra["client_secret"], extra.get("scope", SCOPE))
        )
    lacking = "the extras client_id, client_secret and tenant_id" if user else "the mailbox as its login"
    raise DeliveryError(
        f"The SMTP Connection uses OAuth2, but is not complete. Give it {lacking}.", permanent=True
    )


class TokenCache:
    """Keeps the last token until shortly before it expires, so that a storm of mails asks for one."""

    def __init__(self) -> None:
        self._cached: tuple[OAuth2Client, str, datetime] | None = None
        self._was_reused = False

    def get(self, login: OAuth2Login) -> str:
        self._was_reused = False
        if isinstance(login.source, str):
            return login.source
        if self._cached:
            client, token, renew_at = self._cached
            if client == login.source and wall_clock() < renew_at:
                self._was_reused = True
                return token
        token, lifetime = _request_token(login.source)
        self._cached = login.source, token, wall_clock() + lifetime - RENEW_EARLY
        return token

    def clear(self) -> bool:
        """Forgets the token. Returns whether it came from the cache, in which case a new one may work."""
        self._cached = None
        return self._was_reused


def _request_token(client: OAuth2Client) -> tuple[str, timedelta]:
    form = {
        "grant_type": "client_credentials",
        "client_id": client.id,
        "client_secret": client.secret,
        "scope": client.scope,
    }
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = http.request(SERVICE, client.token_url, urlencode(form).encode(), headers)
    body = answer.json()
    if answer.status in (400, 401):
        # Only Microsoft's code is repeated: its description may quote what was sent.
        code = re.match(r"AADSTS\d{1,10}", str(body.get("error_description")))
        hint = "Check the Connection's tenant_id, client_id and client_secret, which may have expired."
        text = f"{SERVICE} refused the application ({code[0] if code else answer.status}). {hint}"
        raise DeliveryError(text, permanent=True)
    answer.require_success(SERVICE)
    token, seconds = body.get("access_token"), str(body.get("expires_in"))
    if not (token and isinstance(token, str)):
        raise DeliveryError(f"{SERVICE} gave no token. Check token_url and any proxy.")
    return token, timedelta(seconds=int(seconds) if re.fullmatch(r"[0-9]{1,9}", seconds) else 0)
