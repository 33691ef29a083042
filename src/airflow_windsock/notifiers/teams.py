"""This channel posts an Adaptive Card to a Microsoft Teams Workflows webhook."""

from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from threading import Lock
from typing import Any

from pydantic import Field

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.base.secret_url import SecretUrl
from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt, Settings
from airflow_windsock.wording import Link, Room, Wording

Element = dict[str, Any]

# Teams allows about 28 KB once it has wrapped the card, and drops a larger one after accepting the request.
REQUEST_LIMIT = 20_000
_SIZE_LIMITS = (
    Room(5, 1200, groups=12, names=2500),
    Room(3, 500, groups=12, names=500),
    Room(1, 300, 3, 260),
)
_CARD_TYPE = "application/vnd.microsoft.card.adaptive"
_COLOURS = {"critical": "attention", "warning": "warning", "info": "accent", "recovered": "good"}

# Teams counts the cards of all flows of one owner together, and throttles them after accepting the request.
RATE_LIMIT = 25
RATE_PERIOD = timedelta(minutes=5)
_posted_at: defaultdict[str, deque[datetime]] = defaultdict(lambda: deque(maxlen=RATE_LIMIT))  # by owner
_posted_lock = Lock()


class TeamsSettings(Settings):
    """Posts to Microsoft Teams through a Workflows webhook."""

    webhook_url: SecretUrl = Field(description="The address of a flow that anyone may trigger.")
    owner: str | None = Field(
        None, description="Who owns the flow. Receivers with one owner share a rate limit."
    )


class TeamsChannel(Channel[TeamsSettings]):
    name = "teams"
    settings_type = TeamsSettings

    def send(self, delivery: Delivery) -> Receipt:
        for room in _SIZE_LIMITS:
            elements = list(_elements(self.word(delivery, room)))
            if len(_request(elements)) <= REQUEST_LIMIT:
                break
        # Long ids beyond ASCII can exceed even the smallest limits. The last elements matter least.
        while len(_request(elements)) > REQUEST_LIMIT:
            elements.pop()
        if self.settings.owner:
            _count_card(self.settings.owner)
        http.post("Teams", self.settings.webhook_url.get_secret_value(), _request(elements))
        return {}


def _count_card(owner: str) -> None:
    """Counts one card toward the owner's rate limit. Raises `DeliveryError` if that is reached."""
    with _posted_lock:
        times, now = _posted_at[owner], wall_clock()
        if len(times) == RATE_LIMIT and times[0] <= now < times[0] + RATE_PERIOD:
            wait = (times[0] + RATE_PERIOD - now).total_seconds()
            raise DeliveryError("The flow's owner has reached Teams' rate limit.", retry_after=wait)
        times.append(now)


def _request(elements: list[Element]) -> bytes:
    card = {"type": "AdaptiveCard", "version": "1.4", "body": elements, "msteams": {"width": "Full"}}
    attachment = {"contentType": _CARD_TYPE, "contentUrl": None, "content": card}
    return http.encode({"type": "message", "attachments": [attachment]})


def _elements(wording: Wording) -> Iterator[Element]:
    colour = _COLOURS.get(wording.tone, "default")
    yield _paragraph(_text_run(wording.title, weight="bolder", size="medium", color=colour))
    if wording.lead:
        yield _paragraph(_text_run(wording.lead))
    for failure in wording.failures:
        if wording.needs_name(failure):
            yield _paragraph(_text_run(failure.name, weight="bolder"), separator=True)
        if failure.cause:
            yield _paragraph(_text_run(failure.cause))
        if failure.error:
            yield _paragraph(_text_run(failure.error, fontType="monospace"))
        yield from _buttons(failure.link)
        for label, value in failure.facts:
            yield _paragraph(_text_run(f"{label}: ", isSubtle=True), _text_run(value), spacing="none")
    for passage in wording.passages:
        if passage.heading:
            yield _paragraph(_text_run(passage.heading, weight="bolder"), separator=True)
        yield from (_paragraph(_text_run(text), spacing="small") for text in passage.lines if text)
        yield from _buttons(passage.link)
    if wording.rest:
        yield _paragraph(_text_run(wording.rest))
    yield from _buttons(*wording.links)
    yield _paragraph(_text_run(wording.footer, isSubtle=True, size="small"))


def _paragraph(*runs: Element, **style: object) -> Element:
    # A TextBlock would read its text as Markdown, links included.
    return {"type": "RichTextBlock", "inlines": runs, **style}


def _text_run(text: str, **style: object) -> Element:
    # Even a TextRun turns {{DATE(...)}} into a date.
    return {"type": "TextRun", "text": text.replace("{{", "{\u200b{"), **style}


def _buttons(*links: Link | None) -> Iterator[Element]:
    actions = [{"type": "Action.OpenUrl", "title": link.label, "url": link.url} for link in links if link]
    if actions:
        yield {"type": "ActionSet", "actions": actions}
