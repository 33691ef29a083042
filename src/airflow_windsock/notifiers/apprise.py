"""The Apprise channel, for the many services that Apprise knows. It needs the extra `apprise`."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from pydantic import Field, SecretStr, field_validator

from airflow_windsock.notifiers import hookimpl, http
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt, Settings
from airflow_windsock.notifiers.wording import Room, body_text

# Apprise cuts a body at its service's limit, which is 2,000 characters for Discord.
_ROOMS = (Room(5, 1200, groups=12, names=2500), Room(3, 400, groups=6, names=300), Room(1, 300, 3, 260))
_TYPES = {"critical": "failure", "warning": "warning", "recovered": "success"}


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
        with _unlogged():
            # Told that the body is text, Apprise escapes it for a service that takes Markdown or HTML.
            result = Apprise(service).notify(
                body, title, _TYPES.get(wording.tone, "info"), body_format="text", log_level=logging.WARNING
            )
        with result:
            if result:
                return {}
            complaints = [entry.message for entry in result.logs()]
        name = f"{service.service_name} (through Apprise)"
        # Apprise gives the answer's status only in its log.
        if status := re.search(r"\berror=(\d{3})\b", " ".join(complaints)):
            raise http.refusal(name, int(status[1]))
        raise DeliveryError(f"{name} did not take the message. Try the address with Apprise's own command.")


def _service(url: SecretStr) -> Any:
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(async_mode=False, http_redirects=False)
    with _unlogged():
        service = Apprise.instantiate(url.get_secret_value().strip(), asset=asset)
    if service is None:
        raise ValueError("Apprise does not take this address. Give one, such as discord://id/token")
    return service


def _inert(text: str) -> str:
    """A zero-width space keeps @everyone and its like from being a mention."""
    return text.replace("@", "@\u200b")


@contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise logs secret addresses, and so does urllib3 beneath it, on threads of Apprise's own."""
    logging.getLogger("apprise").propagate = False

    def drop(record: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(name) for name in ("urllib3.connectionpool", "urllib3.connection")]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)


@hookimpl
def windsock_channels() -> list[type[Channel[Any]]]:
    return [AppriseChannel]
