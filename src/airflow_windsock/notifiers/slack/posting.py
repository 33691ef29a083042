"""Which calls a message takes: one post for a webhook; for a bot, an edit and a reply in the thread."""

from functools import partial
from typing import Any

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.notifiers.channel import Receipt, is_silent
from airflow_windsock.notifiers.deadline import Deadline
from airflow_windsock.notifiers.slack.blocks import render
from airflow_windsock.notifiers.slack.client import SlackRefusalError, call, post_to_webhook
from airflow_windsock.notifiers.slack.settings import Bot, Webhook
from airflow_windsock.notifiers.wording import overview, word

_FROZEN = ("cant_update_message", "edit_window_closed")  # the post stands, but cannot be edited


def send_by_webhook(webhook: Webhook, message: AnyMessage) -> None:
    if not is_silent(message):
        channel = {"channel": webhook.channel} if webhook.channel else {}
        post_to_webhook(webhook, _post(message) | channel, Deadline())


def send_as_bot(bot: Bot, message: AnyMessage, receipt: Receipt) -> Receipt:
    deadline = Deadline()
    reply = None
    # The edit comes first because it can be repeated: whichever call fails, a retry posts nothing twice.
    has_post = receipt.keys() >= {"channel", "ts"} and receipt.get("configured_channel") == bot.channel
    if has_post and isinstance(message, Message):
        reply = _edit(bot, message, receipt, deadline)
    if is_silent(message):
        return receipt
    posted = call(bot, "chat.postMessage", _post(message) | (reply or {"channel": bot.channel}), deadline)
    return receipt if reply else {**posted, "configured_channel": bot.channel}


def _edit(bot: Bot, message: Message, receipt: Receipt, deadline: Deadline) -> dict[str, Any] | None:
    """Brings the thread's first post up to date. Returns how to reply to it, or None if it is gone."""
    post = {"channel": receipt["channel"], "ts": receipt["ts"]}
    reply = {"channel": receipt["channel"], "thread_ts": receipt["ts"]}
    try:
        call(bot, "chat.update", render(partial(overview, message)) | post, deadline)
    except SlackRefusalError as refusal:
        if not refusal.permanent:
            raise
        # Under a stale post the news would go unseen, so it is shown in the channel too.
        return {**reply, "reply_broadcast": True} if refusal.code in _FROZEN else None
    return reply


def _post(message: AnyMessage) -> dict[str, Any]:
    return render(partial(word, message)) | {"unfurl_links": False, "unfurl_media": False}
