"""Posts to the ingest route. It uses `http.client`, which every task has loaded and which ignores proxies."""

import time
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, urlsplit

from airflow_windsock.host.ingest import ingest_secret, ingest_url, tls_context
from airflow_windsock.ingest import signing


class IngestError(Exception):
    """The server did not accept a request. The text says why, and is safe to log."""


def probe(timeout: float = 5) -> None:
    """Raises IngestError unless this machine reaches the route and their keys agree. Stores nothing."""
    post(b"", timeout)


def post(body: bytes, timeout: float) -> None:
    """Post a signed body. `timeout` is for each socket operation, so a deadline needs another thread."""
    try:
        key = signing.derive_key(ingest_secret())
    except signing.UnusableKeyError as error:
        raise IngestError(str(error)) from None
    now = int(time.time())
    headers = {
        "Content-Type": "application/json",
        signing.TIME_HEADER: str(now),
        signing.SIGNATURE_HEADER: signing.sign(key, now, body),
    }
    url = urlsplit(ingest_url())
    place = url.netloc.rpartition("@")[2] + url.path  # without any password
    try:
        with closing(_connect(url, timeout)) as connection:
            connection.request("POST", url.path, body, headers)
            response = connection.getresponse()
            answer = response.read(300).decode(errors="replace")
    except (OSError, HTTPException, ValueError) as error:
        raise IngestError(f"cannot reach {place}: {error}. [windsock] ingest_url sets the address") from None
    if response.status != HTTPStatus.NO_CONTENT:
        raise IngestError(f"{place} answered {response.status}: {answer!r}")


def _connect(url: SplitResult, timeout: float) -> HTTPConnection:
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("the address must begin with http:// or https://")
    if url.scheme == "https":
        return HTTPSConnection(url.hostname, url.port or 443, timeout=timeout, context=tls_context())
    return HTTPConnection(url.hostname, url.port or 80, timeout=timeout)
