"""One call to Slack through slack-sdk, and what its failure means."""

import logging
import re
from collections.abc import Mapping
from typing import Any
from urllib.request import Request

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.webhook import WebhookResponse

from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.deadline import Deadline
from airflow_windsock.notifiers.slack.settings import Bot, Webhook

# slack-sdk logs a webhook's secret address. This logger is outside the tree, so no configuration turns it on.
_NO_LOG = logging.Logger(__name__, logging.CRITICAL + 1)

_TRANSIENT = {
    "ratelimited",
    "rate_limited",
    "service_unavailable",
    "request_timeout",
    "fatal_error",
    "internal_error",
}
_WAYS_OUT = {
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the channel's name; a private channel must invite the bot.",
    "is_archived": "Unarchive the channel, or choose another.",
    "channel_is_archived": "Unarchive the channel, or make a webhook for another.",
    "missing_scope": "Give the Slack app the chat:write scope.",
    **dict.fromkeys(("invalid_auth", "token_revoked", "account_inactive"), "Use a current bot token."),
    **dict.fromkeys(("no_service", "invalid_token"), "Check the webhook's address, or make a new webhook."),
}


class SlackRefusalError(DeliveryError):
    """Slack answered, and did not take the message."""

    def __init__(self, status: int, answer: object, headers: Mapping[str, Any]) -> None:
        # Only one of Slack's codes is repeated: a proxy's error page may quote the secret address.
        self.code = answer if isinstance(answer, str) and re.fullmatch(r"[a-z_]{1,60}", answer) else None
        text = f"Slack answered {status} {self.code or ''}".rstrip() + "."
        way_out = _WAYS_OUT.get(self.code or "", "")
        if 300 <= status < 400:
            way_out = "Redirects are not followed; check the address."
        elif status == 200 and not self.code:
            way_out = "The answer does not look like Slack's; check the address and any proxy."
        transient = http.is_transient(status) or self.code in _TRANSIENT or (status == 200 and not self.code)
        text = f"{text} {way_out}".rstrip()
        super().__init__(text, permanent=not transient, retry_after=http.retry_after(headers))


def post_to_webhook(webhook: Webhook, body: Mapping[str, Any], deadline: Deadline) -> None:
    with http.reaching("Slack", SlackClientError):
        client = _WebhookClient(webhook.url, retry_handlers=[], logger=_NO_LOG)
        client.route = _Route(webhook.proxy, deadline)
        response = client.send_dict(dict(body))
    # A proxy's sign-in page is a 200 too.
    if response.status_code // 100 != 2 or response.body.lstrip().startswith("<"):
        raise SlackRefusalError(response.status_code, response.body.strip(), response.headers)


def call(bot: Bot, method: str, body: Mapping[str, Any], deadline: Deadline) -> Mapping[str, str]:
    """Returns the `channel` id and `ts` of the post."""
    with http.reaching("Slack", SlackClientError):
        client = _WebClient(bot.token, bot.base_url.rstrip("/") + "/", retry_handlers=[], logger=_NO_LOG)
        client.route = _Route(bot.proxy, deadline)
        try:
            response = client.api_call(method, json=dict(body))
        except SlackApiError as error:
            refusal = error.response
            raise SlackRefusalError(refusal.status_code, refusal.get("error"), refusal.headers) from None
    return {key: str(response[key]) for key in ("channel", "ts") if response.get(key)}


class _Route:
    """Takes the place of slack-sdk's last step, which has no switch for redirects."""

    def __init__(self, proxy: str | None, deadline: Deadline) -> None:
        self._opener = http.opener(proxy)
        self._deadline = deadline

    def open(self, request: Request) -> dict[str, Any]:
        with self._opener.open(request, timeout=self._deadline.remaining()) as response:
            body = response.read().decode(errors="replace")
            return {"status": response.status, "headers": response.headers, "body": body}


class _WebhookClient(WebhookClient):
    route: _Route

    def _perform_http_request_internal(self, url: str, req: Request) -> WebhookResponse:
        answer = self.route.open(req)
        return WebhookResponse(
            url=url, status_code=answer["status"], body=answer["body"], headers=answer["headers"]
        )


class _WebClient(WebClient):
    route: _Route

    def _perform_urllib_http_request_internal(self, url: str, req: Request) -> dict[str, Any]:
        return self.route.open(req)
