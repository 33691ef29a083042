"""The Apprise channel, for the many services that Apprise knows. It needs the extra `apprise`."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from pydantic import Field, SecretStr, field_validator

from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.alerts.outages import is_outage
from airflow_windsock.alerts.rules import Severity
from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt, Settings
from airflow_windsock.wording import Room, Wording, body_text

# Apprise cuts a body at its service's limit, which is 2,000 characters for Discord.
_ROOMS = (Room(5, 1200, groups=12, names=2500), Room(3, 400, groups=6, names=300), Room(1, 300, 3, 260))
_TYPES = {"critical": "failure", "warning": "warning", "recovered": "success"}
# Apprise cannot find a pager's alert again, to close it. These channels take the place of its schemes.
_PAGERS = {"opsgenie": "jira_service_management", "jira": "jira_service_management", "pagerduty": "pagerduty"}
_BROADCAST = re.compile(r"@(?=(everyone|here|channel|all|room)\b)", re.IGNORECASE)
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

    def configuration_warnings(self, severities: Collection[Severity]) -> Iterator[str]:
        if scheme := _pager_scheme(_service(self.url)):
            yield f'{scheme}:// cannot close a page on recovery. Use the channel "{_PAGERS[scheme]}".'


class AppriseChannel(Channel[AppriseSettings]):
    name = "apprise"
    settings_type = AppriseSettings

    def wants(self, message: AnyMessage) -> bool:
        is_page_for_outage = is_outage(message) and _pager_scheme(_service(self.settings.url))
        return super().wants(message) and not is_page_for_outage

    def send(self, delivery: Delivery) -> Receipt:
        from apprise import Apprise

        service = _service(self.settings.url)
        # Told that the body is text, Apprise escapes it for a service that takes Markdown or HTML. In
        # Markdown that would put backslashes into links, so there the text around them is escaped here.
        body_format = "markdown" if service.resolve_format("text") == "markdown" else "text"
        for room in _ROOMS:
            wording = self.word(delivery, room)
            title, body = _markdown(wording, service) if body_format == "markdown" else _plain(wording)
            if len(title + body) <= service.body_maxlen:
                break
        notify_type = _TYPES.get(wording.tone, "info")
        _require_effect(service, notify_type)
        with _overhearing() as complaints:
            if Apprise(service).notify(body, title, notify_type, body_format=body_format):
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


def _pager_scheme(service: Any) -> str | None:
    return next((scheme for scheme in _PAGERS if scheme == service.secure_protocol), None)


def _require_effect(service: Any, notify_type: str) -> None:
    """Raises where Apprise would report success for a message that changes nothing in a pager."""
    scheme = _pager_scheme(service)
    if scheme is None:
        return
    if scheme == "pagerduty":
        takes_effect = notify_type != "success" or (service.dedup and service.action != "trigger")
    else:
        # Any other action needs an id that Apprise did not keep, and makes no request.
        takes_effect = (service.mapping[notify_type] if service.action == "map" else service.action) == "new"
    if not takes_effect:
        what = "a recovery" if notify_type == "success" else "this message"
        text = (
            f'Apprise cannot deliver {what} to {service.service_name}. Use the channel "{_PAGERS[scheme]}".'
        )
        raise DeliveryError(text, permanent=True)


def _plain(wording: Wording) -> tuple[str, str]:
    return _inert(wording.title), _body(wording, _inert, "{}")


def _markdown(wording: Wording, service: Any) -> tuple[str, str]:
    from apprise.conversion import convert_between

    def escape(text: str) -> str:
        return str(convert_between("text", "markdown", _inert(text)))  # type: ignore[no-untyped-call]

    # A service with no field for a title gets it as the body's first line.
    return (escape if service.title_maxlen <= 0 else _inert)(wording.title), _body(wording, escape, "<{}>")


def _body(wording: Wording, escape: Callable[[str], str], link_format: str) -> str:
    """The message's own links stay whole, and all else is escaped."""
    urls = {link.url for link in wording.all_links}
    return "".join(
        link_format.format(_BROADCAST.sub("%40", word)) if word in urls else escape(word)
        for word in re.split(r"(\s+)", body_text(wording))
    )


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
