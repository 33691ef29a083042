"""The HTTP step that channels share, and what its failure means. An address is a secret, and is never shown.

It uses urllib, which logs nothing.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException
from typing import Annotated, Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, OpenerDirector, ProxyHandler, Request, build_opener

from pydantic import AfterValidator, SecretStr

from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.deadline import Deadline

# urllib quotes a malformed address in its error, so none may get that far.
URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?([/?][!-~]*)?", re.ASCII | re.IGNORECASE)


def _web_address(url: SecretStr) -> SecretStr:
    value = url.get_secret_value().strip()  # one read from a file often ends in a line break
    if not URL.fullmatch(value):
        raise ValueError("this is not a web address. Write it like https://host/path, with no login in it")
    return SecretStr(value)


SecretUrl = Annotated[SecretStr, AfterValidator(_web_address)]


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def post(service: str, url: str, body: bytes, headers: Mapping[str, str] | None = None) -> None:
    """Posts JSON once. Raises `DeliveryError` unless the answer is 2xx."""
    headers = {"Content-Type": "application/json", "User-Agent": "Windsock", **(headers or {})}
    with reaching(service):
        try:
            opener().open(Request(url, body, dict(headers)), timeout=Deadline().remaining()).close()
        except HTTPError as answer:
            # Its text is not read: an error page may quote the address.
            answer.close()
            raise refusal(service, answer.code, retry_after(dict(answer.headers))) from None


def refusal(service: str, status: int, wait: float | None = None) -> DeliveryError:
    way_out = ""
    if status // 100 == 3:
        way_out = " Redirects are not followed; check the address."
    elif not is_transient(status):
        way_out = " Check the address and any key."
    text = f"{service} answered {status}.{way_out}"
    return DeliveryError(text, permanent=not is_transient(status), retry_after=wait)


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_after(headers: Mapping[str, Any]) -> float | None:
    wait = next((str(value) for name, value in headers.items() if name.lower() == "retry-after"), "")
    return float(wait) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", wait) else None


@contextmanager
def reaching(service: str, *also: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, HTTPException, ValueError, *also)
    try:
        yield
    except expected as error:
        cause = error.reason if isinstance(error, URLError) else error
        # Only the system's own text is repeated: the others may quote the address or the proxy's password.
        reason = str(cause) if isinstance(cause, OSError) else type(cause).__name__
        raise DeliveryError(f"{service} could not be reached: {reason}.") from None


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one as a GET that posts nothing, looks like a success and takes any token along."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def opener(proxy: str | None = None) -> OpenerDirector:
    return build_opener(_NoRedirects, ProxyHandler({"http": proxy, "https": proxy} if proxy else None))
