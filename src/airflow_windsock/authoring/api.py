"""Sends requests to Windsock's API, logged in as an Airflow user."""

import ssl
from base64 import b64encode
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import httpx

from airflow_windsock.authoring.errors import WindsockError, WindsockUnavailableError
from airflow_windsock.host.urls import PREFIX
from airflow_windsock.model.connections import Connection

API = f"{PREFIX}/api/v1"
LOG_IN = "Check the Connection's login and password. Airflow 2 needs basic_auth in [api] auth_backends."
NEW_TOKEN = "The Connection's token is wrong or has expired. With a login and password, the hook renews it."
NOT_WINDSOCK = (
    "That answer is not Windsock's. Check that Airflow is up and has the package, "
    "and that the Connection's host is its base URL, with any path prefix."
)
NO_TLS = "If Airflow has no TLS there, begin the Connection's host with http://."
_TRANSIENT = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_BAD_LOGIN = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def airflow_url(connection: Connection, default: str) -> str:
    """Build Airflow's URL from a Connection. One given as a URI has its scheme and port separately."""
    host = (connection.host or "").strip()
    if not host:
        return default
    scheme = connection.schema or ("http" if connection.conn_type == "http" else "https")
    try:
        url = httpx.URL(host if "://" in host else f"{scheme}://{host}")
        url = url.copy_with(port=connection.port or url.port)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise WindsockError(
            "The Connection's host must be Airflow's URL alone, like https://airflow.example.com."
        )
    path = url.path.rstrip("/").removesuffix("/api/v1").removesuffix("/api/v2").removesuffix(PREFIX)
    return str(url.copy_with(path=path))


class Api:
    """An HTTP client for the API, which logs in again when its token expires."""

    def __init__(self, url: str, connection: Connection, timeout: float, tls: ssl.SSLContext | bool) -> None:
        if not connection.password:
            raise WindsockError("The Connection needs a login and a password, or a token as its password.")
        self._url = url
        self._login, self._password = (connection.login or "").strip(), connection.password
        self._authorization: str | None = None
        # An idle connection is not kept: a sensor comes back after the server has dropped it.
        limits = httpx.Limits(max_keepalive_connections=0)
        self._http = httpx.Client(timeout=timeout, verify=tls, limits=limits, trust_env=False)

    def call(
        self, method: str, path: str, *, query: Mapping[str, Any] | None = None, body: Any = None
    ) -> Any:
        """Send a request and return the response's JSON, or None if it has no content."""
        given = {name: value for name, value in (query or {}).items() if value is not None}
        while True:
            is_fresh = self._authorization is None
            self._authorization = self._authorization or self._log_in()
            headers = {"Authorization": self._authorization}
            response = self._send(method, API + path, params=given, json=body, headers=headers)
            if response.status_code != HTTPStatus.UNAUTHORIZED:
                break
            self._authorization = None  # a token expires
            if is_fresh:
                raise self._error(response, LOG_IN if self._login else NEW_TOKEN)
        if not response.is_success:
            raise self._error(response, _explanation(response))
        return None if response.status_code == HTTPStatus.NO_CONTENT else self._json(response)

    def _log_in(self) -> str:
        if not self._login:
            token = self._password.strip()
            if not (token.isascii() and token.isprintable()):  # httpx would quote it in its error
                raise WindsockError("The Connection has no login, and its password is not a token.")
            return f"Bearer {token}"
        response = self._send(
            "POST", "/auth/token", json={"username": self._login, "password": self._password}
        )
        # The server's version decides, which need not be this worker's. Airflow 2 has no such route.
        if response.status_code == HTTPStatus.NOT_FOUND:
            return f"Basic {b64encode(f'{self._login}:{self._password}'.encode()).decode()}"
        if not response.is_success:
            # Leave out the response's body, which may quote the password.
            raise self._error(response, LOG_IN if response.status_code in _BAD_LOGIN else NOT_WINDSOCK)
        return f"Bearer {self._json(response).get('access_token')}"

    def _send(self, method: str, path: str, **parts: Any) -> httpx.Response:
        try:
            return self._http.request(method, self._url + path, **parts)
        except httpx.RequestError as error:
            cause = f"{type(error).__name__}: {error}"
            if "[SSL" in cause and "CERTIFICATE" not in cause:  # httpx has no class for this
                cause = f"{cause}. {NO_TLS}"
            raise WindsockUnavailableError(f"Cannot reach {self._url}. {cause}") from None

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise self._error(response, NOT_WINDSOCK) from None

    def _error(self, response: httpx.Response, explanation: str) -> WindsockError:
        request, status = response.request, response.status_code
        if response.next_request:  # not followed, as the password would go along
            explanation = f"It leads to {response.next_request.url}. Correct the Connection's host."
        kind = WindsockUnavailableError if response.is_server_error or status in _TRANSIENT else WindsockError
        return kind(f"{request.method} {request.url} answered {status}. {explanation}", status)


def _explanation(response: httpx.Response) -> str:
    try:
        detail = str(response.json()["detail"])[:1000]
    except (ValueError, LookupError, TypeError):
        return NOT_WINDSOCK
    return NOT_WINDSOCK if detail == HTTPStatus.NOT_FOUND.phrase else detail
