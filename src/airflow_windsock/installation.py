"""This machine's Windsock: the configuration in force, and the store that goes with it.

Commands that need no store import this too, so SQLAlchemy and Airflow are imported only on use.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path
from threading import Lock, RLock, Timer
from typing import TYPE_CHECKING

from airflow_windsock.config import Config, ConfigError, parse, read_text
from airflow_windsock.config.document import Document
from airflow_windsock.config.watching import WatchedFile
from airflow_windsock.host import settings
from airflow_windsock.listeners.redaction import without_error_text
from airflow_windsock.listeners.snapshot import Snapshot
from airflow_windsock.notifiers.registry import channel_types

if TYPE_CHECKING:
    from airflow_windsock.store.database import Store

ASK_STORE_EVERY = 2  # seconds between looks at the saved configuration, while the file is unusable
SAVE_REJECTIONS_AFTER = 1
NO_RULES = Config()


def config_path(explicit: Path | None = None) -> Path:
    named = explicit or os.environ.get("WINDSOCK_CONFIG")
    return Path(named).expanduser() if named else settings.airflow_home() / "windsock.yaml"


def load_config(path: Path) -> Config:
    return _parse(read_text(path), str(path))


@lru_cache(maxsize=2)
def _parse(text: str, source: str) -> Config:
    channels = {name: channel.settings_type for name, channel in channel_types().items()}
    return parse(text, source, channels, os.environ)


class Installation:
    """Safe to share between threads."""

    def __init__(self, config_file: Path) -> None:
        self.file = WatchedFile(config_file, lambda text: _parse(text, str(config_file)))
        self._lock = RLock()
        self._stores: dict[str, Store] = {}
        self._saved_text: str | None = None
        self._asked_at = float("-inf")
        self._rejections: Counter[str] = Counter()
        self._rejections_lock = Lock()

    @classmethod
    def locate(cls, config_file: Path | None = None) -> "Installation":
        return cls(config_path(config_file))

    def config(self) -> Config:
        """The file's, else the last good one that any engine had. The same object until it changes.

        Raises ConfigError where there are rules to follow and no way to read them.
        """
        with self._lock:
            self.file.refresh()
            if self.file.problem is None and self.file.config:
                return self.file.config
            if saved := self._saved_config_text():
                return _parse(
                    saved, str(self.file.path) if saved == self.file.text else "the saved configuration"
                )
            if self.file.config:
                return self.file.config
            if self.file.problem and not self.file.absent:
                raise self.file.problem.with_traceback(None)
            return NO_RULES

    def store(self) -> "Store":
        from airflow_windsock.store.database import Store

        with self._lock:
            self.file.refresh()
            url = self._configured_store_url() or _default_store_url()
            if url not in self._stores:
                self._stores[url] = Store(url)
            return self._stores[url]

    def save_config(self, text: str) -> None:
        """Keeps a good file's text for engines that lose theirs. It is sealed, as it may hold secrets."""
        from airflow_windsock.store import notes

        with self.store().writing() as db:
            notes.SEALED_CONFIG.put(db, settings.seal(text))
        url = _parse(text, str(self.file.path)).store.url
        with suppress(OSError):  # a read-only home is common in containers
            if url:
                _signpost().touch(mode=0o600)
                _signpost().write_text(settings.seal(url.get_secret_value()))
            else:
                _signpost().unlink(missing_ok=True)

    def add_snapshot(self, snapshot: Snapshot, *, migrate: bool = True) -> None:
        from airflow_windsock.store import snapshots

        store = self.store()
        if not migrate and not store.is_current():
            raise LookupError("the store is not ready")
        with suppress(ConfigError):
            snapshot = snapshot if self.config().error_text else without_error_text(snapshot)
        with store.writing() as db:
            snapshots.add(db, snapshot.to_json(), datetime.now(timezone.utc))

    def count_rejection(self, reason: str) -> None:
        """Returns at once. A flood of bad requests costs the store one write a second."""
        with self._rejections_lock:
            if not self._rejections:
                timer = Timer(SAVE_REJECTIONS_AFTER, self._save_rejections)
                timer.daemon = True
                timer.start()
            self._rejections[reason] += 1

    def _save_rejections(self) -> None:
        from airflow_windsock.store import counters

        with self._rejections_lock:
            rejections, self._rejections = self._rejections, Counter()
        with suppress(Exception), self.store().writing() as db:
            for reason, count in sorted(rejections.items()):
                counters.increment(db, "rejections", reason, by=count)

    def _saved_config_text(self) -> str | None:
        from airflow_windsock.store import notes

        if time.monotonic() - self._asked_at >= ASK_STORE_EVERY:
            with self.store().reading() as db:
                sealed = notes.SEALED_CONFIG.get(db)
            self._saved_text = sealed and settings.unseal(sealed)
            self._asked_at = time.monotonic()
        return self._saved_text

    def _configured_store_url(self) -> str | None:
        if self.file.config:
            url = self.file.config.store.url
            return url.get_secret_value() if url else None
        with suppress(FileNotFoundError):
            return settings.unseal(_signpost().read_text())
        # A shell that lacks the receivers' variables can still find the store.
        try:
            document = Document(read_text(self.file.path), str(self.file.path), os.environ)
        except ConfigError:
            return None
        if ("store", "url") in document.faulty:
            raise ConfigError(document.problems)
        typed = document.at(("store", "url"))
        return typed if isinstance(typed, str) else None


def _signpost() -> Path:
    """Remembers `store.url`, without which the saved configuration could not be found."""
    return settings.airflow_home() / ".windsock-store"


def _default_store_url() -> str:
    url = settings.metadata_url()
    # A second writer to Airflow's SQLite file would lock it out.
    return f"sqlite:///{settings.airflow_home() / 'windsock.db'}" if url.startswith("sqlite") else url
