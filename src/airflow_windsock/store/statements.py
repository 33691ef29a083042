"""Statements that each database spells in its own way, and batches that all of them accept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.engine import Connection

T = TypeVar("T")
BATCH = 900  # older SQLite takes 999 parameters


def batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def insert(db: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        db.execute(table.insert(), rows)


def upsert(
    db: Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    *,
    add: Sequence[str] = (),
    greatest: Sequence[str] = (),
) -> None:
    """Inserts rows. Where one exists, its columns are replaced, or combined as `add` and `greatest` say."""
    if not rows:
        return
    dialects: dict[str, Any] = {"mysql": mysql, "postgresql": postgresql, "sqlite": sqlite}
    statement = dialects[db.dialect.name].insert(table)
    new = statement.inserted if db.dialect.name == "mysql" else statement.excluded
    merged = {name: new[name] for name in rows[0] if name not in table.primary_key.columns}
    merged |= {name: table.c[name] + new[name] for name in add}
    merged |= {
        name: sa.case((new[name] > table.c[name], new[name]), else_=table.c[name]) for name in greatest
    }
    if db.dialect.name == "mysql":
        db.execute(statement.on_duplicate_key_update(merged), rows)
    else:
        db.execute(statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=merged), rows)
