"""Which calls a message takes: one post for a webhook; for a bot, an edit and a reply in the thread."""

from typing import Any, Protocol

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.notifiers.channel import Delivery, Receipt, is_silent
from airflow_windsock.notifiers.deadline import Deadline
from airflow_windsock.notifiers.slack.client import SlackRefusalError, call, post_to_webhook
from airflow_windsock.notifiers.slack.settings import Bot, Webhook

_FROZEN = ("cant_update_message", "edit_window_closed")  # the post stands, but cannot be edited


class Draft(Protocol):
    def __call__(self, *, whole_thread: bool) -> dict[str, Any]:
        """The `text` and `blocks` of a post."""


def send_by_webhook(webhook: Webhook, message: AnyMessage, draft: Draft) -> None:
    if not is_silent(message):
        channel = {"channel": webhook.channel} if webhook.channel else {}
        post_to_webhook(webhook, _post(draft) | channel, Deadline())


def send_as_bot(bot: Bot, delivery: Delivery, draft: Draft) -> Receipt:
    message, receipt, deadline = delivery.message, delivery.receipt, Deadline()
    reply = None
    # The edit comes first because it can be repeated: whichever call fails, a retry posts nothing twice.
    has_post = receipt.keys() >= {"channel", "ts"} and receipt.get("configured_channel") == bot.channel
    if has_post and isinstance(message, Message):
        # An old message must not put the post back to how things stood.
        reply = _reply(receipt) if delivery.overtaken else _edit(bot, draft, receipt, deadline)
    if is_silent(message):
        return receipt
    posted = call(bot, "chat.postMessage", _post(draft) | (reply or {"channel": bot.channel}), deadline)
    return receipt if reply else {**posted, "configured_channel": bot.channel}


def _edit(bot: Bot, draft: Draft, receipt: Receipt, deadline: Deadline) -> dict[str, Any] | None:
    """Brings the thread's first post up to date. Returns how to reply to it, or None if it is gone."""
    post = {"channel": receipt["channel"], "ts": receipt["ts"]}
    try:
        call(bot, "chat.update", draft(whole_thread=True) | post, deadline)
    except SlackRefusalError as refusal:
        if not refusal.permanent:
            raise
        # Under a stale post the news would go unseen, so it is shown in the channel too.
        return {**_reply(receipt), "reply_broadcast": True} if refusal.code in _FROZEN else None
    return _reply(receipt)


def _reply(receipt: Receipt) -> dict[str, Any]:
    return {"channel": receipt["channel"], "thread_ts": receipt["ts"]}


def _post(draft: Draft) -> dict[str, Any]:
    return draft(whole_thread=False) | {"unfurl_links": False, "unfurl_media": False}
