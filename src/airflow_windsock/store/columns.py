"""Defines column types that mean the same on PostgreSQL, MySQL and SQLite."""

import hashlib
import json
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.engine import Dialect

if TYPE_CHECKING:
    _TimeDecorator = sa.TypeDecorator[datetime]
else:
    _TimeDecorator = sa.TypeDecorator  # not generic in SQLAlchemy 1.4


class Moment(_TimeDecorator):
    """An aware time, stored as naive UTC so that no server's time zone can shift it."""

    impl = sa.DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return dialect.type_descriptor(mysql.DATETIME(fsp=6) if dialect.name == "mysql" else sa.DateTime())

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(timezone.utc).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=timezone.utc)


Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Document = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
Name = sa.String(250)  # as long as Airflow's ids
Word = sa.String(32)
Hash = sa.String(32)
Digest = Hash  # its name in migrations 0001 and 0002, which never change

# MySQL would fold the case of ids, and SQLite would reuse the serial numbers of pruned rows.
TABLE_OPTIONS: dict[str, Any] = {
    "mysql_charset": "utf8mb4",
    "mysql_collate": "utf8mb4_bin",
    "sqlite_autoincrement": True,
}


def hash_of(*parts: object) -> str:
    """Returns a short key for values that together are too long to index."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()
