"""Which channels get a message."""

from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.config import Config
from airflow_windsock.notifiers.channel import CLOSINGS, Channel, DeliveryError, Host, is_silent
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

    @property
    def restating(self) -> dict[Lane, timedelta]:
        """The lanes whose open alerts must be told again and again, and how often."""
        return {lane: each.restate_every for lane, each in self._channels.items() if each.restate_every}

    def address(self, db: Connection, message: AnyMessage) -> list[Addressed]:
        message_id = uuid4().hex
        if message.receiver not in self.config.receivers:
            # A callback can name anyone. The delivery fails, which `status` and the metrics show.
            nowhere = Addressed(message_id, Lane(message.receiver, "none"), message)
            return [] if is_silent(message) else [nowhere]
        addressed = self._for(message_id, message)
        if message.kind in ("acknowledged", *CLOSINGS) and (
            redirected := self._redirect(message_id, message)
        ):
            # Whoever heard of the opening in the receiver's place must hear of the end.
            stand_ins = outbox.lanes_of_thread(db, message.thread)
            addressed += [each for each in redirected if each.lane in stand_ins]
        return addressed

    def address_fallback(self, db: Connection, refused: Addressed) -> list[Addressed]:
        """For a message that was refused for good. A fallback's own refusal goes no further."""
        message_id, lane, message = refused
        if message.instead_of or message.receiver not in self.config.receivers:
            return []
        if is_silent(message) and not (lane in self._channels and self._channels[lane].tracks_state):
            return []  # only an edit was lost
        have_it = outbox.lanes_of_thread(db, message.thread, message_id)
        return [each for each in self._redirect(message_id, message) if each.lane not in have_it]

    def _redirect(self, message_id: str, message: AnyMessage) -> list[Addressed]:
        fallback = self.config.receivers[message.receiver].fallback
        if fallback is None:
            return []
        if isinstance(message, Message) and message.folded:
            message = replace(message, folded=False, silent=False)  # no digest tells the fallback of it
        return self._for(message_id, replace(message, receiver=fallback, instead_of=message.receiver))

    def _for(self, message_id: str, message: AnyMessage) -> list[Addressed]:
        lanes = (Lane(message.receiver, name) for name in self.config.receivers[message.receiver].channels)
        return [Addressed(message_id, lane, message) for lane in lanes if self._channels[lane].wants(message)]
