"""This channel posts to Slack, through an incoming webhook or as a bot."""

from functools import partial
from typing import Any

from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.notifiers.channel import Channel, Delivery, Receipt, is_silent
from airflow_windsock.notifiers.slack.buttons import button_blocks
from airflow_windsock.notifiers.slack.mentions import mentions
from airflow_windsock.notifiers.slack.settings import SlackSettings, Webhook, resolve


class SlackChannel(Channel[SlackSettings]):
    name = "slack"
    settings_type = SlackSettings

    def wants(self, message: AnyMessage) -> bool:
        # A bot edits its post for a silent message. A Connection may be a bot's, and is not read here.
        return not (is_silent(message) and self.settings.webhook_url)

    def check(self) -> None:
        resolve(self.settings, self.host)

    def send(self, delivery: Delivery) -> Receipt:
        # Reading a configuration needs this class, but should not wait for slack-sdk to load.
        from airflow_windsock.notifiers.slack.blocks import render
        from airflow_windsock.notifiers.slack.posting import send_as_bot, send_by_webhook

        def draft(*, whole_thread: bool) -> dict[str, Any]:
            word = partial(self.word, delivery, whole_thread=whole_thread)
            return render(word, mentions(delivery.message, self.settings.mentions, whole_thread=whole_thread))

        target = resolve(self.settings, self.host)
        if isinstance(target, Webhook):
            send_by_webhook(target, delivery, draft)
            return {}
        buttons = button_blocks(delivery.message) if self.settings.has_buttons else []
        return send_as_bot(target, delivery, draft, buttons)
