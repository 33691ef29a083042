"""Finds the receivers whose Slack posts have buttons."""

from airflow_windsock.config import Config
from airflow_windsock.notifiers.slack.settings import SlackSettings


def receivers_with_buttons(config: Config) -> dict[str, SlackSettings]:
    return {
        name: settings
        for name, receiver in config.receivers.items()
        for settings in receiver.channels.values()
        if isinstance(settings, SlackSettings) and settings.has_buttons
    }
