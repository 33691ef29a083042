"""This module makes one call to Slack, and classifies a failure as transient or permanent."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.request import getproxies

from slack_sdk import WebClient
from slack_sdk.web import SlackResponse

from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.slack.settings import Bot, Webhook
from airflow_windsock.notifiers.time_budget import TimeBudget

_TRANSIENT = {
    "ratelimited",
    "rate_limited",
    "service_unavailable",
    "request_timeout",
    "fatal_error",
    "internal_error",
    "update_failed",
    # These last while a workspace or a channel is being migrated.
    "team_added_to_org",
    "org_login_required",
    "external_channel_migrating",
}
_HINTS = {
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the channel's name; a private channel must invite the bot.",
    "is_archived": "Unarchive the channel, or choose another.",
    "channel_is_archived": "Unarchive the channel, or make a webhook for another.",
    "missing_scope": "Give the Slack app the chat:write scope.",
    "token_expired": "Windsock cannot refresh a token. Use one of a Slack app without token rotation.",
    "team_not_found": "With an organisation-wide token, give the channel's id (C…) and not its name.",
    **dict.fromkeys(("invalid_auth", "token_revoked", "account_inactive"), "Use a current bot token."),
    **dict.fromkeys(("no_service", "invalid_token"), "Check the webhook's address, or make a new webhook."),
}


class SlackRefusalError(DeliveryError):
    """Slack answered, and did not take the message."""

    def __init__(self, status: int, answer: object, headers: Mapping[str, Any]) -> None:
        # Only one of Slack's codes is repeated: a proxy's error page may quote the secret address.
        self.code = answer if isinstance(answer, str) and re.fullmatch(r"[a-z_]{1,60}", answer) else None
        text = f"Slack answered {status} {self.code or ''}".rstrip() + "."
        hint = _HINTS.get(self.code or "", "")
        if 300 <= status < 400:
            hint = "Redirects are not followed; check the address."
        elif status == 200 and not self.code:
            hint = "The answer does not look like Slack's; check the address and any proxy."
        transient = http.is_transient(status) or self.code in _TRANSIENT or (status == 200 and not self.code)
        text = f"{text} {hint}".rstrip()
        super().__init__(text, permanent=not transient, retry_after=http.retry_after(headers))


def post_to_webhook(webhook: Webhook, body: Mapping[str, Any]) -> None:
    answer = http.request(
        "Slack", webhook.url, http.encode(body), proxy=proxy_for(webhook.url, webhook.proxy)
    )
    # A proxy's sign-in page is a 200 too.
    if answer.status // 100 != 2 or answer.text.lstrip().startswith("<"):
        raise SlackRefusalError(answer.status, answer.text.strip(), answer.headers)


class BotClient(WebClient):
    """This is slack-sdk's `WebClient`, sending through `notifiers.http` with one time limit for all calls.

    slack-sdk's own transport follows a redirect with the token, and has no option to turn that off.
    """

    def __init__(self, bot: Bot) -> None:
        super().__init__(bot.token, bot.base_url.rstrip("/") + "/")
        self._bot = bot
        self._budget = TimeBudget()

    def api_call(self, api_method: str, **arguments: Any) -> SlackResponse:
        """Sends a Web API call that has a JSON body, as the `chat_*` methods do. Raises `DeliveryError`."""
        url = self.base_url + api_method
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json; charset=utf-8"}
        body, proxy = http.encode(arguments["json"]), proxy_for(url, self._bot.proxy)
        answer = http.request("Slack", url, body, headers, proxy=proxy, budget=self._budget)
        data = answer.json()
        if answer.status != 200 or not data.get("ok"):
            raise SlackRefusalError(answer.status, data.get("error"), answer.headers)
        return SlackResponse(
            client=self,
            http_verb="POST",
            api_url=url,
            req_args={},
            data=data,
            headers=dict(answer.headers),
            status_code=answer.status,
        )


def proxy_for(url: str, own: str | None) -> str | None:
    """Returns the proxy to use. Like Airflow's Slack hooks, it falls back on HTTP_PROXY for HTTPS."""
    proxies = getproxies()
    return own or proxies.get(url.partition(":")[0].lower()) or proxies.get("http")
