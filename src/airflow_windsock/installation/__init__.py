"""This machine's Windsock: the configuration in force, and the store that goes with it.

Commands that need no store import this too, so SQLAlchemy and Airflow are imported only on use.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Lock, RLock, Timer
from typing import TYPE_CHECKING

from airflow_windsock.config import Config, ConfigError, parse, read_text
from airflow_windsock.config.document import YamlDocument
from airflow_windsock.config.problems import Problem
from airflow_windsock.config.watching import WatchedFile
from airflow_windsock.host import settings
from airflow_windsock.host.urls import Pages
from airflow_windsock.host.version import is_airflow_3
from airflow_windsock.ingest.check_results import CheckResult
from airflow_windsock.ingest.redaction import redacted
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.notifiers.registry import channel_types

if TYPE_CHECKING:
    from airflow_windsock.store.database import Store

ASK_STORE_EVERY = 2  # seconds between looks at the saved configuration, while the file is unusable
SAVE_REJECTIONS_AFTER = 1
NO_RULES = Config()
SAVED = "the saved configuration"
_SEAL_MARK = "windsock\n"  # with no Fernet key, Airflow "decrypts" anything to itself


def config_path(explicit: Path | None = None) -> Path:
    named = explicit or os.environ.get("WINDSOCK_CONFIG")
    # Unlike Path's own, this does not raise for an unknown user.
    return Path(os.path.expanduser(named)) if named else settings.airflow_home() / "windsock.yaml"  # noqa: PTH111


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
        self._sealed: str | None = None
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
            try:
                config = self._saved_config() or self.file.config
            except ConfigError as error:
                if not self.file.config:
                    own = self.file.problem.problems if self.file.problem else ()
                    raise ConfigError([*own, *error.problems]) from None
                config = self.file.config
            if config:
                return config
            if self.file.problem and not self.file.absent:
                raise self.file.problem.with_traceback(None)
            return NO_RULES

    def store(self) -> "Store":
        from airflow_windsock.base.databases import AddressError
        from airflow_windsock.store.database import Store

        with self._lock:
            self.file.refresh()
            url = self._configured_store_url()
            database = settings.Database(url) if url else _default_store()
            if database.url not in self._stores:
                try:
                    self._stores[database.url] = Store(*database)
                except AddressError as error:
                    raise ConfigError([Problem(str(self.file.path), None, f"store.url {error}")]) from None
            return self._stores[database.url]

    def save_config(self, text: str) -> None:
        """Keeps a good file's text for engines that lose theirs. It is sealed, as it may hold secrets."""
        from airflow_windsock.store import key_values

        config = _parse(text, str(self.file.path))
        still_needed = self._still_needed(config)
        with self.store().writing() as db:
            key_values.EARLIER_CONFIGS.put(db, still_needed)
            key_values.ENCRYPTED_CONFIG.put(db, _encrypt(text))
        self._asked_at = float("-inf")
        url = config.store.url
        with suppress(OSError):  # a read-only home is common in containers
            if url:
                _replace(_signpost(), _encrypt(url.get_secret_value()))
            else:
                _signpost().unlink(missing_ok=True)

    def saved_configs(self) -> list[Config]:
        """Newest first. They have the settings with which to resolve the incidents of a removed pager."""
        return list(self._saved().values())

    def add_snapshot(self, snapshot: Snapshot, *, migrate: bool = True) -> None:
        self._hand_in(snapshot, migrate)

    def add_check_result(self, check_result: CheckResult, *, migrate: bool = True) -> None:
        # The link is made here, as a worker may not know the address at which people reach Airflow.
        url = Pages(settings.base_url(), is_airflow_3()).log(
            check_result.dag_id,
            check_result.run_id,
            check_result.run_at,
            check_result.task_id,
            check_result.map_index,
            check_result.attempt,
        )
        self._hand_in(replace(check_result, url=url), migrate)

    def count_rejection(self, reason: str) -> None:
        """Returns at once. A flood of bad requests costs the store one write a second."""
        with self._rejections_lock:
            if not self._rejections:
                timer = Timer(SAVE_REJECTIONS_AFTER, self._save_rejections)
                timer.daemon = True
                timer.start()
            self._rejections[reason] += 1

    def _hand_in(self, report: Snapshot | CheckResult, migrate: bool) -> None:
        from airflow_windsock.store import snapshots

        store = self.store()
        if not migrate and not store.is_current():
            raise LookupError("the store is not ready")
        error_text = True
        with suppress(ConfigError):
            error_text = self.config().error_text
        body = redacted(report, error_text=error_text).to_json()
        with store.writing() as db:
            snapshots.add(db, body, datetime.now(timezone.utc))

    def _save_rejections(self) -> None:
        from airflow_windsock.store import rejections

        with self._rejections_lock:
            counts, self._rejections = self._rejections, Counter()
        with suppress(Exception), self.store().writing() as db:
            rejections.add(db, counts, datetime.now(timezone.utc))

    def _saved(self) -> dict[str, Config]:
        """By their sealed text, the saved configurations that this machine can use."""
        from airflow_windsock.store import key_values

        with self.store().reading() as db:
            texts = [key_values.ENCRYPTED_CONFIG.get(db), *(key_values.EARLIER_CONFIGS.get(db) or ())]
        usable = {}
        for sealed in filter(None, texts):
            with suppress(ConfigError):
                usable[sealed] = _parse(_decrypt(sealed, SAVED), SAVED)
        return usable

    def _still_needed(self, config: Config) -> list[str]:
        """The saved configurations with a pager that this one lacks, and that is owed a closing."""
        from airflow_windsock.store.queries import explain

        with self.store().reading() as db:
            wanted = {lane for lane in explain.lanes_in_use(db) if not _has_pager(config, *lane)}
        needed = []
        for sealed, earlier in self._saved().items() if wanted else ():
            if own := {lane for lane in wanted if _has_pager(earlier, *lane)}:
                wanted -= own
                needed.append(sealed)
        return needed

    def _saved_config(self) -> Config | None:
        from airflow_windsock.store import key_values

        if time.monotonic() - self._asked_at >= ASK_STORE_EVERY:
            with self.store().reading() as db:
                self._sealed = (
                    key_values.ENCRYPTED_CONFIG.get(db) or self._sealed
                )  # the store may be made anew
            self._asked_at = time.monotonic()
        if self._sealed is None:
            return None
        text = _decrypt(self._sealed, SAVED)
        return self.file.config if text == self.file.text else _parse(text, SAVED)

    def _configured_store_url(self) -> str | None:
        if self.file.config:
            url = self.file.config.store.url
            return url.get_secret_value() if url else None
        with suppress(FileNotFoundError):
            return _decrypt(_signpost().read_text(), str(_signpost()))
        # A shell that lacks the receivers' variables can still find the store.
        try:
            text = read_text(self.file.path)
        except ConfigError:
            return None
        return _typed_store_url(text, str(self.file.path))


@lru_cache(maxsize=1)
def _typed_store_url(text: str, source: str) -> str | None:
    try:
        document = YamlDocument(text, source, os.environ)
    except ConfigError:
        return None
    if ("store", "url") in document.faulty:
        raise ConfigError(document.problems)
    typed = document.at(("store", "url"))
    return typed if isinstance(typed, str) else None


def _has_pager(config: Config, receiver: str, channel: str) -> bool:
    has_channel = receiver in config.receivers and channel in config.receivers[receiver].channels
    return has_channel and channel_types()[channel].tracks_state


def _encrypt(text: str) -> str:
    return settings.encrypt(_SEAL_MARK + text)


def _decrypt(sealed: str, source: str) -> str:
    from cryptography.fernet import InvalidToken

    with suppress(InvalidToken):
        if (text := settings.decrypt(sealed)).startswith(_SEAL_MARK):
            return text.removeprefix(_SEAL_MARK)
    cause = "it was encrypted with another [core] fernet_key. Give an engine a valid file, or the old key."
    raise ConfigError([Problem(source, None, cause)])


def _replace(path: Path, text: str) -> None:
    """Whole or not at all, and readable by its owner alone."""
    with NamedTemporaryFile("w", dir=path.parent, prefix=path.name, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)


def _signpost() -> Path:
    """Remembers `store.url`, without which the saved configuration could not be found."""
    return settings.airflow_home() / ".windsock-store"


def _default_store() -> settings.Database:
    airflows = settings.metadata_database()
    if airflows.url.startswith("sqlite"):  # a second writer to Airflow's file would lock it out
        return settings.Database(f"sqlite:///{settings.airflow_home() / 'windsock.db'}")
    return airflows
