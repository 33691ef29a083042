"""Finds the store's database, even while the configuration file that names it is broken."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from airflow_windsock.config import Config, ConfigError, read_text
from airflow_windsock.config.document import YamlDocument
from airflow_windsock.host import settings
from airflow_windsock.installation.saved_configs import decrypt, encrypt


def find(config: Config | None, config_file: Path) -> settings.Database:
    """Return the database that `store.url` names. The default is Airflow's own, or a file beside it."""
    url = _configured_url(config, config_file)
    return settings.Database(url) if url else _default()


def _default() -> settings.Database:
    airflows = settings.metadata_database()
    if airflows.url.startswith("sqlite"):  # a second writer to Airflow's file would lock it out
        return settings.Database(f"sqlite:///{settings.airflow_home() / 'windsock.db'}")
    return airflows


def remember(config: Config) -> None:
    """Copy `store.url` to a pointer file, without which the saved configuration could not be found."""
    pointer = _pointer_file()
    with suppress(OSError):  # a read-only home is common in containers
        if not config.store.url:
            pointer.unlink(missing_ok=True)
            return
        text = encrypt(config.store.url.get_secret_value())
        # The file is replaced atomically, and only its owner can read it.
        with NamedTemporaryFile("w", dir=pointer.parent, prefix=pointer.name, delete=False) as draft:
            draft.write(text)
        Path(draft.name).replace(pointer)


def _pointer_file() -> Path:
    return settings.airflow_home() / ".windsock-store"


def _configured_url(config: Config | None, config_file: Path) -> str | None:
    if config:
        return config.store.url.get_secret_value() if config.store.url else None
    with suppress(FileNotFoundError):
        return decrypt(_pointer_file().read_text(), str(_pointer_file()))
    # A shell that lacks the receivers' variables can still find the store.
    try:
        text = read_text(config_file)
    except ConfigError:
        return None
    return _url_in_yaml(text, str(config_file))


@lru_cache(maxsize=1)
def _url_in_yaml(text: str, source: str) -> str | None:
    try:
        document = YamlDocument(text, source, os.environ)
    except ConfigError:
        return None
    if ("store", "url") in document.faulty:
        raise ConfigError(document.problems)
    url = document.at(("store", "url"))
    return url if isinstance(url, str) else None
