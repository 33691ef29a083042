"""Finds the receivers that the self-alert cannot reach, for `windsock check`."""

from airflow_windsock.alerts.outages import Fault, Outage, messages
from airflow_windsock.base.clock import wall_clock
from airflow_windsock.config import Config
from airflow_windsock.engine.channel_set import ChannelSet, wants
from airflow_windsock.notifiers.channel import Host


def unreached_receivers(config: Config, host: Host) -> list[str]:
    """Returns the self-alert's receivers that have no channel which accepts its message."""
    now, channel_set = wall_clock(), ChannelSet(config, host)
    outage = Outage(id="", since=now, fault=Fault("", ""), notified=config.self_alert_receivers())
    return [
        message.receiver
        for message in messages(outage, now)
        if not any(wants(channel, message) for channel in channel_set.channels_for_people([message.receiver]))
    ]
