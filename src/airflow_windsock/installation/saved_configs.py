"""The store keeps copies of valid configurations, encrypted because they may hold secrets."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from airflow_windsock.config import Config, ConfigError
from airflow_windsock.config.problems import Problem
from airflow_windsock.host import settings
from airflow_windsock.notifiers.registry import channel_types

if TYPE_CHECKING:
    from airflow_windsock.store.database import Store

REREAD_SECONDS = 2
SAVED = "the saved configuration"
_PREFIX = "windsock\n"  # proves a decryption: with no Fernet key, Airflow "decrypts" anything to itself


class SavedConfigs:
    """Keeps the latest valid configuration, and earlier ones whose pagers still have open incidents."""

    def __init__(self, store: Callable[[], "Store"], parse: Callable[[str, str], Config]) -> None:
        self._store = store
        self._parse = parse
        self._latest: str | None = None
        self._read_at = float("-inf")

    def add(self, text: str, config: Config) -> None:
        from airflow_windsock.store import key_values

        still_needed = self._still_needed(config)
        with self._store().writing() as db:
            key_values.EARLIER_CONFIGS.put(db, still_needed)
            key_values.ENCRYPTED_CONFIG.put(db, encrypt(text))
        self._read_at = float("-inf")

    def latest_text(self) -> str | None:
        from airflow_windsock.store import key_values

        if time.monotonic() - self._read_at >= REREAD_SECONDS:
            with self._store().reading() as db:  # a store that was recreated has none
                self._latest = key_values.ENCRYPTED_CONFIG.get(db) or self._latest
            self._read_at = time.monotonic()
        return None if self._latest is None else decrypt(self._latest, SAVED)

    def usable(self) -> dict[str, Config]:
        """Return those that this machine can decrypt and parse, by their encrypted text."""
        from airflow_windsock.store import key_values

        with self._store().reading() as db:
            texts = [key_values.ENCRYPTED_CONFIG.get(db), *(key_values.EARLIER_CONFIGS.get(db) or ())]
        usable = {}
        for encrypted in filter(None, texts):
            with suppress(ConfigError):
                usable[encrypted] = self._parse(decrypt(encrypted, SAVED), SAVED)
        return usable

    def _still_needed(self, config: Config) -> list[str]:
        """Return the saved texts with a pager that `config` lacks, and that has an incident to resolve."""
        from airflow_windsock.store.queries import explain

        with self._store().reading() as db:
            wanted = {lane for lane in explain.lanes_in_use(db) if not _has_pager(config, *lane)}
        needed = []
        for encrypted, earlier in self.usable().items() if wanted else ():
            if own := {lane for lane in wanted if _has_pager(earlier, *lane)}:
                wanted -= own
                needed.append(encrypted)
        return needed


def _has_pager(config: Config, receiver: str, channel: str) -> bool:
    has_channel = receiver in config.receivers and channel in config.receivers[receiver].channels
    return has_channel and channel_types()[channel].tracks_state


def encrypt(text: str) -> str:
    return settings.encrypt(_PREFIX + text)


def decrypt(encrypted: str, source: str) -> str:
    from cryptography.fernet import InvalidToken

    with suppress(InvalidToken):
        if (text := settings.decrypt(encrypted)).startswith(_PREFIX):
            return text.removeprefix(_PREFIX)
    cause = "it was encrypted with another [core] fernet_key. Give an engine a valid file, or the old key."
    raise ConfigError([Problem(source, None, cause)])
