"""This channel prints messages as plain text on the engine's standard output."""

import sys

from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt, Settings
from airflow_windsock.wording import as_text
from airflow_windsock.wording.text import line


class ConsoleSettings(Settings):
    """Prints messages on the engine's standard output."""


class ConsoleChannel(Channel[ConsoleSettings]):
    name = "console"
    settings_type = ConsoleSettings

    def send(self, delivery: Delivery) -> Receipt:
        message = delivery.message
        try:
            # One write, so that two receivers' messages do not interleave.
            sys.stdout.write(f"[windsock to {line(message.receiver)}] {as_text(self.word(delivery))}\n\n")
            sys.stdout.flush()
        except (OSError, ValueError) as error:
            raise DeliveryError(f"Could not write to standard output: {error}") from None
        return {}
