"""The Apprise channel, for the many services that Apprise knows. It needs the extra `apprise`."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from pydantic import Field, SecretStr, field_validator

from airflow_windsock.notifiers import hookimpl, http
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt, Settings
from airflow_windsock.notifiers.wording import Room, body_text

# Apprise cuts a body at its service's limit, which is 2,000 characters for Discord.
_ROOMS = (Room(5, 1200, groups=12, names=2500), Room(3, 400, groups=6, names=300), Room(1, 300, 3, 260))
_TYPES = {"critical": "failure", "warning": "warning", "recovered": "success"}
# Apprise sends on threads of its own, and takes the context along.
_HEARD: ContextVar[list[str] | None] = ContextVar("heard", default=None)


class AppriseSettings(Settings):
    """Sends through Apprise, to Discord, Telegram, Google Chat and many more."""

    url: SecretStr = Field(description="One Apprise address, such as discord://id/token.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        if find_spec("apprise") is None:
            raise ValueError('Apprise is not installed. Install Windsock with its extra "apprise"')
        _service(url)
        return url


class AppriseChannel(Channel[AppriseSettings]):
    name = "apprise"
    settings_type = AppriseSettings

    def send(self, delivery: Delivery) -> Receipt:
        from apprise import Apprise

        service = _service(self.settings.url)
        for room in _ROOMS:
            wording = self.word(delivery, room)
            title, body = _inert(wording.title), _inert(body_text(wording))
            if len(title + body) <= service.body_maxlen:
                break
        with _overhearing() as complaints:
            # Told that the body is text, Apprise escapes it for a service that takes Markdown or HTML.
            if Apprise(service).notify(body, title, _TYPES.get(wording.tone, "info"), body_format="text"):
                return {}
        name = f"{service.service_name} (through Apprise)"
        # Apprise gives the answer's status only in its log.
        if status := re.search(r"\berror=(\d{3})\b", " ".join(complaints)):
            raise http.refusal(name, int(status[1]))
        raise DeliveryError(f"{name} did not take the message. Try the address with Apprise's own command.")


def _service(url: SecretStr) -> Any:
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(async_mode=False, http_redirects=False)
    with _overhearing():
        service = Apprise.instantiate(url.get_secret_value().strip(), asset=asset)
    if service is None:
        raise ValueError("Apprise does not take this address. Give one, such as discord://id/token")
    return service


def _inert(text: str) -> str:
    """A zero-width space keeps @everyone and its like from being a mention."""
    return text.replace("@", "@\u200b")


@contextmanager
def _overhearing() -> Iterator[list[str]]:
    """Gives the warnings that Apprise logs in the block. No log gets a line of it, as they quote secrets."""
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).addFilter(_overhear)
    heard: list[str] = []
    token = _HEARD.set(heard)
    try:
        yield heard
    finally:
        _HEARD.reset(token)


def _overhear(record: logging.LogRecord) -> bool:
    heard = _HEARD.get()
    if heard is not None and record.levelno >= logging.WARNING:
        heard.append(record.getMessage())
    return heard is None


@hookimpl
def windsock_channels() -> list[type[Channel[Any]]]:
    return [AppriseChannel]
