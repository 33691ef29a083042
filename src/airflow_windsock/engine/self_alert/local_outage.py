"""Records an outage that could not be written to the store, and notifies people of it directly."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from airflow_windsock.alerts.outages import Outage, messages
from airflow_windsock.engine.self_alert.direct_sender import DirectSender
from airflow_windsock.store.codec import Codec

_CODEC: Codec[Outage] = Codec(Outage)


class LocalOutage:
    """This machine's outage. A file, if writable, shares it across restarts and the machine's engines."""

    def __init__(self, path: Path, sender: DirectSender) -> None:
        self._path = path
        self._sender = sender
        self.current = self._load()
        self._is_saved = self.current is not None

    def begin(self, outage: Outage, now: datetime) -> None:
        try:
            with self._path.open("x", encoding="utf-8") as file:
                file.write(_CODEC.dump(outage))
            self._is_saved = True
        except OSError:  # another engine's is there, or the disk is full or read-only
            self.current = self._load()
            self._is_saved = self.current is not None
            if self.current:
                return
        self.current = outage
        self._sender.add(messages(outage, now))

    def resolve(self, now: datetime) -> None:
        outage, self.current = self.current, None
        if outage is None:
            return
        try:
            self._path.unlink()
        except OSError as error:
            if self._is_saved and isinstance(error, FileNotFoundError):
                return  # another engine was first
        self._sender.add(messages(outage, now, over=True))

    def _load(self) -> Outage | None:
        with suppress(OSError, ValueError):
            return _CODEC.load(self._path.read_bytes())
        return None
