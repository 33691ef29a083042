"""This module holds what a Slack app with buttons needs beside posting: its identity, answers, signatures."""

import hmac
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache

import httpx

from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.slack.blocks import render_reply
from airflow_windsock.notifiers.slack.client import BotClient, SlackRefusalError, post_to_webhook
from airflow_windsock.notifiers.slack.settings import Bot, Webhook

TIME_HEADER = "X-Slack-Request-Timestamp"
SIGNATURE_HEADER = "X-Slack-Signature"

_SLACKS_OWN = ("https://hooks.slack.com/", "https://hooks.slack-gov.com/")
_APP_TOKEN_HINT = (
    "Make an app-level token (xapp-...) with the scope connections:write, under Basic Information."
)


@dataclass(frozen=True)
class Workspace:
    """The Slack workspace in which a bot is installed."""

    id: str | None  # None for an install in a whole organisation
    name: str


@lru_cache(maxsize=100)
def workspace_of(bot: Bot) -> Workspace:
    """Asks Slack for the bot's workspace, which never changes for a token. Raises `DeliveryError`."""
    answer = BotClient(bot).api_call("auth.test", json={})
    workspace_id = None if answer.get("is_enterprise_install") else answer.get("team_id")
    return Workspace(workspace_id, str(answer.get("team", "")))


def socket_url(bot: Bot, app_token: str) -> str:
    """Asks for the address of one Socket Mode connection. Its ticket is a secret. Raises `DeliveryError`."""
    try:
        return str(BotClient(replace(bot, token=app_token)).api_call("apps.connections.open", json={})["url"])
    except SlackRefusalError as refusal:
        if not (refusal.permanent and refusal.code):
            raise
        # The usual hints are about the bot's token.
        text = f"Slack refused app_token ({refusal.code}). {_APP_TOKEN_HINT}"
        raise DeliveryError(text, permanent=True) from None


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return "v0=" + hmac.new(secret.encode(), b"v0:%s:%s" % (timestamp.encode(), body), "sha256").hexdigest()


def probe(url: str, secret: str, now: datetime) -> None:
    """Sends Windsock's route a signed request that does nothing. Raises `DeliveryError` if it fails."""
    body, sent_at = b"ssl_check=1", str(int(now.timestamp()))
    signed = {TIME_HEADER: sent_at, SIGNATURE_HEADER: signature(secret, sent_at, body)}
    answer = http.request(
        "The route", url, body, {"Content-Type": "application/x-www-form-urlencoded", **signed}
    )
    if answer.status != 200:
        raise DeliveryError(f"The route answered {answer.status} to a signed request.")
    if answer.text:
        raise DeliveryError("The route answered with a page that is not Windsock's.")


def may_answer_at(response_url: str, bot: Bot) -> bool:
    """Returns whether an address is Slack's own, or under the bot's API address."""
    try:
        # As it would be requested: with ".." resolved, and without a default port.
        url, api = str(httpx.URL(response_url)), str(httpx.URL(bot.base_url))
    except (httpx.InvalidURL, ValueError):
        return False
    return url.startswith((*_SLACKS_OWN, api.rstrip("/") + "/")) and "%2e" not in url.lower()


def answer_privately(response_url: str, bot: Bot, text: str) -> None:
    """Shows a text to the person who clicked, and to nobody else. Raises `DeliveryError`."""
    private = {"response_type": "ephemeral", "replace_original": False}
    post_to_webhook(Webhook(response_url, proxy=bot.proxy), render_reply(text) | private)
