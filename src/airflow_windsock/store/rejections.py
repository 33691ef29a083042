"""Counts the requests that the ingest route refused, by reason, with the time of the last one."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy.engine import Connection

from airflow_windsock.store import counters
from airflow_windsock.store.key_values import StoredValue


def add(db: Connection, counts: Mapping[str, int], now: datetime) -> None:
    for reason, count in sorted(counts.items()):  # in one order, as several servers write
        counters.increment(db, "rejections", reason, by=count)
        _last(reason).put(db, now)


def last_at(db: Connection, reason: str) -> datetime | None:
    return _last(reason).get(db)


def _last(reason: str) -> StoredValue[datetime]:
    return StoredValue(f"rejected:{reason}", datetime)
