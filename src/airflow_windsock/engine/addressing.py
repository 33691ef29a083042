"""Which channels get a message."""

from dataclasses import replace
from typing import Any
from uuid import uuid4

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.messages import Message
from airflow_windsock.config import Config
from airflow_windsock.notifiers.channel import Channel, DeliveryError, Host
from airflow_windsock.notifiers.registry import channel_types
from airflow_windsock.store import outbox
from airflow_windsock.store.outbox import Addressed, Lane


class Directory:
    """The channels of one configuration."""

    def __init__(self, config: Config, host: Host) -> None:
        self.config = config
        self._channels: dict[Lane, Channel[Any]] = {
            Lane(name, channel): channel_types()[channel](settings, host)
            for name, receiver in config.receivers.items()
            for channel, settings in receiver.channels.items()
        }

    def channel(self, lane: Lane) -> Channel[Any]:
        if lane.receiver not in self.config.receivers:
            raise DeliveryError(f'"{lane.receiver}" is not a receiver in the configuration.', permanent=True)
        if lane not in self._channels:
            raise DeliveryError(f'Receiver "{lane.receiver}" has no {lane.channel} channel.', permanent=True)
        return self._channels[lane]

    def address(self, db: Connection, message: Message) -> list[Addressed]:
        message_id = uuid4().hex
        if message.receiver not in self.config.receivers:
            # A callback can name anyone. The delivery fails, which `status` and the metrics show.
            return [] if message.silent else [Addressed(message_id, Lane(message.receiver, "none"), message)]
        addressed = self._for(message.receiver, message_id, message)
        fallback = self.config.receivers[message.receiver].fallback
        if fallback and message.kind in ("recovered", "closed"):
            # Whoever heard of the opening in the receiver's place must hear of the end.
            stand_ins = outbox.lanes_of_thread(db, message.thread)
            addressed += [each for each in self._redirected(message_id, message) if each.lane in stand_ins]
        return addressed

    def address_fallback(self, db: Connection, message_id: str, message: Message) -> list[Addressed]:
        """For a message that was refused for good. A fallback's own refusal goes no further."""
        if message.instead_of or message.silent or message.receiver not in self.config.receivers:
            return []
        have_it = outbox.lanes_of_thread(db, message.thread, message_id)
        return [each for each in self._redirected(message_id, message) if each.lane not in have_it]

    def _redirected(self, message_id: str, message: Message) -> list[Addressed]:
        fallback = self.config.receivers[message.receiver].fallback
        if fallback is None:
            return []
        return self._for(
            fallback, message_id, replace(message, receiver=fallback, instead_of=message.receiver)
        )

    def _for(self, receiver: str, message_id: str, message: Message) -> list[Addressed]:
        lanes = (Lane(receiver, channel) for channel in self.config.receivers[receiver].channels)
        return [Addressed(message_id, lane, message) for lane in lanes if self._channels[lane].wants(message)]
