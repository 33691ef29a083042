"""The secrets in Airflow's Connections and Variables, for masking text that another process wrote."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

import sqlalchemy as sa
from cryptography.fernet import InvalidToken

from airflow_windsock.base.credentials import is_distinctive, secrets_among
from airflow_windsock.host import settings
from airflow_windsock.host.db.metadata import Reading

_CONNECTION = sa.table(
    "connection", *map(sa.column, ("password", "is_encrypted", "extra", "is_extra_encrypted"))
)
_VARIABLE = sa.table("variable", *map(sa.column, ("key", "val", "is_encrypted")))


def stored_secrets(reading: Reading) -> list[str]:
    """Passwords, and the extras and Variables with a secret's name. A secrets backend cannot be listed."""
    found: list[str] = []
    for password, is_encrypted, extra, is_extra_encrypted in reading.rows(sa.select(_CONNECTION)):
        found += filter(is_distinctive, [_plain(password, is_encrypted)])
        found += _in_json(_plain(extra, is_extra_encrypted))
    for key, value, is_encrypted in reading.rows(sa.select(_VARIABLE)):
        text = _plain(value, is_encrypted)
        found += (*secrets_among({key: text}), *_in_json(text))
    for name, value in os.environ.items():
        if name.startswith(("AIRFLOW_CONN_", "AIRFLOW_VAR_")):
            found += (*_in_json(value), *_in_uri(value))
    return found


def _plain(value: str | None, is_encrypted: bool) -> str:
    with suppress(InvalidToken):  # then no task could read it either
        return settings.decrypt(value) if value and is_encrypted else value or ""
    return ""


def _in_json(text: str) -> Iterator[str]:
    objects: list[dict[str, object]] = []
    with suppress(ValueError, RecursionError):
        json.loads(text, object_hook=objects.append)
    for each in objects:
        yield from secrets_among(each)


def _in_uri(text: str) -> Iterator[str]:
    with suppress(ValueError):
        uri = urlsplit(text)
        yield from secrets_among({"password": unquote(uri.password or ""), **dict(parse_qsl(uri.query))})
