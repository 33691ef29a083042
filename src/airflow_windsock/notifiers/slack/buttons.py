"""This module lays out the buttons and the menu of a bot's post, and reads a click on one of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from hashlib import blake2b
from typing import Any

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.alerts.outages import is_outage
from airflow_windsock.wording.parts import link

# Old posts keep their buttons, so the name of a choice never changes.
SILENCES: Mapping[str, timedelta | None] = {
    "silence_1h": timedelta(hours=1),
    "silence_4h": timedelta(hours=4),
    "silence_1d": timedelta(days=1),
    "silence_7d": timedelta(days=7),
    "silence_until_success": None,
}
_LABELS = {
    "ack": "Acknowledge",
    "silence_1h": "Silence 1h",
    "silence_4h": "Silence 4 hours",
    "silence_1d": "Silence 1 day",
    "silence_7d": "Silence 1 week",
    "silence_until_success": "Silence until it succeeds",
    "close": "Close the alert",
    "test": "Test the buttons",
}
_VALUE = re.compile(rf"({'|'.join(_LABELS)}) ([0-9a-f]{{32}})")
_LONGEST_URL = 3000


@dataclass(frozen=True, kw_only=True)
class Click:
    """One person's use of a button or of the menu."""

    choice: str
    thread: str  # Windsock's id, not Slack's
    channel_id: str
    user_id: str
    user_name: str
    workspace_id: str  # the user's own
    timestamp: float  # by Slack's clock; 0 if it is not given
    response_url: str = field(repr=False)


def button_blocks(message: AnyMessage) -> list[dict[str, Any]]:
    """Returns the block with the buttons of a message's post, or nothing if there is nothing to act on."""
    if not isinstance(message, Message) or is_outage(message) or message.heading.reason:
        return []
    if message.kind == "test":
        sample = replace(message, thread=sample_key(message.receiver))
        return [{"type": "actions", "elements": [_button("test", sample)]}]
    if not message.heading.alert_id:
        return []
    elements = [] if message.heading.acknowledged_by else [_button("ack", message) | {"style": "primary"}]
    elements += [_button("silence_1h", message), *_retry_button(message), _menu(message)]
    return [{"type": "actions", "elements": elements}]


def sample_key(receiver: str) -> str:
    """Returns what the button of a sample message has in place of a thread's id."""
    return blake2b(receiver.encode(errors="replace"), digest_size=16).hexdigest()


def read_click(payload: object) -> Click | None:
    """Returns the click in an interaction's payload. A link button's, or any other payload, has none."""
    action = _at(payload, "actions", 0)
    value = _VALUE.fullmatch(_text(action, "selected_option", "value") or _text(action, "value"))
    user_id, timestamp = _text(payload, "user", "id"), _text(action, "action_ts")
    if _text(payload, "type") != "block_actions" or not value or not user_id:
        return None
    return Click(
        choice=value[1],
        thread=value[2],
        channel_id=_text(payload, "container", "channel_id") or _text(payload, "channel", "id"),
        user_id=user_id,
        user_name=_text(payload, "user", "username") or _text(payload, "user", "name") or user_id,
        workspace_id=_text(payload, "user", "team_id") or _text(payload, "team", "id"),
        timestamp=float(timestamp) if re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", timestamp) else 0,
        response_url=_text(payload, "response_url"),
    )


def _button(choice: str, message: Message) -> dict[str, Any]:
    return {"type": "button", "action_id": choice, **_option(choice, message)}


def _retry_button(message: Message) -> list[dict[str, Any]]:
    """Returns a link to the page that retries, since only Airflow's login says who may clear a task."""
    failures = (entry.latest for entry in message.entries)
    has_failed = any(each.kind in ("task", "dag") and each.state == "failed" for each in failures)
    page = link("Retry", message.heading.url and f"{message.heading.url}/retry")
    if not (has_failed and page and len(page.url) <= _LONGEST_URL):
        return []
    return [{"type": "button", "action_id": "retry", "text": _plain(page.label), "url": page.url}]


def _menu(message: Message) -> dict[str, Any]:
    can_succeed = all(entry.latest.dag_id for entry in message.entries)
    # Slack takes five options at most.
    choices = ["silence_4h", "silence_1d", "silence_7d", *["silence_until_success"] * can_succeed, "close"]
    return {"type": "overflow", "action_id": "menu", "options": [_option(each, message) for each in choices]}


def _option(choice: str, message: Message) -> dict[str, Any]:
    return {"text": _plain(_LABELS[choice]), "value": f"{choice} {message.thread}"}


def _plain(text: str) -> dict[str, str]:
    return {"type": "plain_text", "text": text}


def _at(node: Any, *path: str | int) -> object:
    try:
        for key in path:
            node = node[key]
    except (LookupError, TypeError):
        return None
    return node


def _text(node: object, *path: str) -> str:
    found = _at(node, *path)
    return found if isinstance(found, str) else ""
