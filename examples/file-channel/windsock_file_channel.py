"""Adds the channel `file: {path: /var/log/alerts.txt}` to Windsock."""

from pathlib import Path

from pydantic import Field

from airflow_windsock.notifiers import hookimpl
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt, Settings
from airflow_windsock.notifiers.wording import as_text


class FileSettings(Settings):
    """Appends each message to a file."""

    path: Path = Field(description="The file, on the engine's machine.")


class FileChannel(Channel[FileSettings]):
    name = "file"
    settings_type = FileSettings

    def send(self, delivery: Delivery) -> Receipt:
        try:
            with self.settings.path.open("a", encoding="utf-8") as file:
                file.write(as_text(self.word(delivery)) + "\n\n")
        except OSError as error:
            # Windsock tries again, unless the error is marked as permanent.
            raise DeliveryError(f"Cannot write to {self.settings.path}: {error.strerror}.") from None
        return {}


@hookimpl
def windsock_channels() -> list[type[FileChannel]]:
    return [FileChannel]
