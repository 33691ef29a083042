"""This module is the HTTP client of all channels. No error shows a URL, since that may be a secret.

It uses httpx's transport without its client, which logs each address. A transport follows no redirect.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies, proxy_bypass

from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.time_budget import TimeBudget
from airflow_windsock.notifiers.tls import verifying_context

if TYPE_CHECKING:
    import httpx

MAX_ANSWER = 1_000_000  # bytes; the rest is not read


@dataclass(frozen=True)
class Answer:
    """An HTTP response, with its body read."""

    status: int
    headers: Mapping[str, str]
    text: str

    def json(self) -> dict[str, Any]:
        """Returns the JSON object in the body, or {} for anything else, such as a proxy's error page."""
        try:
            found = json.loads(self.text)
        except ValueError:
            return {}
        return found if isinstance(found, dict) else {}

    def require_success(self, service: str) -> None:
        if self.status // 100 != 2:
            # The body is not repeated: an error page may quote the address.
            raise refusal(service, self.status, retry_after(self.headers))


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def basic_auth(username: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + b64encode(f"{username}:{password}".encode()).decode()}


def post(service: str, url: str, body: bytes, headers: Mapping[str, str] | None = None) -> None:
    """Posts JSON once. Raises `DeliveryError` unless the answer is 2xx, whose body is not waited for."""
    with _exchange(service, url, body, headers or {}, None, TimeBudget()) as response:
        answer = Answer(response.status_code, response.headers, "")
    answer.require_success(service)


def request(
    service: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str] | None = None,
    *,
    proxy: str | None = None,
    budget: TimeBudget | None = None,
) -> Answer:
    """Sends one POST, or a GET if there is no body. Raises `DeliveryError` only if no answer comes."""
    with _exchange(service, url, body, headers or {}, proxy, budget or TimeBudget()) as response:
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_ANSWER:
                break
        return Answer(response.status_code, response.headers, content.decode(errors="replace"))


def refusal(service: str, status: int, wait: float | None = None) -> DeliveryError:
    hint = ""
    if status // 100 == 3:
        hint = " Redirects are not followed; check the address."
    elif not is_transient(status):
        hint = " Check the address and any key."
    text = f"{service} answered {status}.{hint}"
    return DeliveryError(text, permanent=not is_transient(status), retry_after=wait)


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_after(headers: Mapping[str, Any]) -> float | None:
    wait = next((str(value) for name, value in headers.items() if name.lower() == "retry-after"), "")
    return float(wait) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", wait) else None


@contextmanager
def _exchange(
    service: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    proxy: str | None,
    budget: TimeBudget,
) -> Iterator["httpx.Response"]:
    import httpx  # reading a configuration needs this module, but should not wait for httpx to load

    try:
        address = httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        raise DeliveryError(
            f"{service} has a malformed address. Check its host and port.", permanent=True
        ) from None
    login = basic_auth(address.username, address.password) if address.userinfo else {}
    try:
        outgoing = httpx.Request(
            "GET" if body is None else "POST",
            address,
            headers={"Content-Type": "application/json", "User-Agent": "Windsock", **login, **headers},
            content=body,
            extensions={"timeout": httpx.Timeout(budget.remaining()).as_dict()},
        )
        with _transport(address, proxy) as transport, closing(transport.handle_request(outgoing)) as response:
            yield response
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        # Only an OS error or a proxy's status is repeated, as other errors may quote a secret.
        is_safe = isinstance(error, OSError | httpx.NetworkError | httpx.TimeoutException | httpx.ProxyError)
        reason = (is_safe and str(error).rstrip(".")) or type(error).__name__
        through = "the proxy answered " if isinstance(error, httpx.ProxyError) else ""
        raise DeliveryError(f"{service} could not be reached: {through}{reason}.") from None


def _transport(address: "httpx.URL", proxy: str | None) -> "httpx.HTTPTransport":
    """Returns a transport that, like urllib and unlike httpx, uses the system's authorities and proxies."""
    import httpx

    proxy, trust = proxy or getproxies().get(address.scheme), verifying_context(protocol="http/1.1")
    if not proxy or proxy_bypass(address.netloc.decode()):
        return httpx.HTTPTransport(verify=trust)
    # urllib asks for a tunnel without TLS, so a plain proxy is often written as https://proxy.
    if address.scheme == "https" or "://" not in proxy:
        proxy = "http://" + proxy.split("://", 1)[-1]
    return httpx.HTTPTransport(
        verify=trust, proxy=httpx.Proxy(proxy, ssl_context=trust if proxy.startswith("https:") else None)
    )
