"""`DryRun` replays past events through a configuration as the engine would, and stores and sends nothing."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain

from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.alerts.replay import Replay, Transition
from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.base.batches import batches
from airflow_windsock.base.second_process import ahead_in_process
from airflow_windsock.config import Config
from airflow_windsock.host import settings
from airflow_windsock.ingest.failure_reasons import with_reason
from airflow_windsock.ingest.redaction import without_error_text
from airflow_windsock.model.events import Event
from airflow_windsock.notifiers.channel import is_silent
from airflow_windsock.notifiers.registry import channel_types

DryRunItem = Transition | AnyMessage


def as_stored(event: Event, *, error_text: bool) -> Event:
    if event.kind == "condition":  # its text is Windsock's own, and holds no error to redact
        return event
    if not error_text:
        event = without_error_text(event)
    return event if event.state == "success" else with_reason(event)


class DryRun:
    def __init__(self, config: Config, *, messages: bool) -> None:
        self._as_stored = partial(as_stored, error_text=config.error_text)
        self._presented = config.presented
        self._replay = Replay(Rulebook(config.policy), messages=messages)
        self._channels = {
            name: [channel_types()[channel](keys, settings) for channel, keys in receiver.channels.items()]
            for name, receiver in config.receivers.items()
        }

    def run(self, events: Iterable[Event], until: datetime | None = None) -> Iterator[DryRunItem]:
        """Yields what the events cause. They must be in order of time; a later call continues from here."""
        for item in self._replay.run(map(self._as_stored, events), until):
            if isinstance(item, Transition):
                yield item
            elif self._is_sent(item):
                yield self._presented(item)

    def explained_ahead(self, events: Sequence[Event]) -> Iterator[Event]:
        """Yields the events, while a second process finds the reasons of the failures among them."""
        failures = [event for event in events if event.is_failure]
        explained = chain.from_iterable(ahead_in_process(batches(map(self._as_stored, failures), 100)))
        return (next(explained) if event.is_failure else event for event in events)

    def _is_sent(self, message: AnyMessage) -> bool:
        """Returns whether a channel would send the message. For a silent one, chat only edits its post."""
        return any(
            channel.wants(message) and (channel.tracks_state or not is_silent(message))
            for channel in self._channels.get(message.receiver, ())
            if message.kind != "notice" or channel.takes_notices
        )
