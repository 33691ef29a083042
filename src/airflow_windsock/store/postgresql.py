"""Sends many rows to PostgreSQL as one text for each column, which `unnest` turns back into rows.

Binding each value costs more than storing it, even in an array. COPY is not used: no time limit applies while
the server waits for its rows, so an engine that froze there would keep the lease locked.
"""

from collections.abc import Iterable, Iterator, Sequence
from secrets import token_hex
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects.postgresql import array
from sqlalchemy.engine import Connection

from airflow_windsock.base.batches import ahead
from airflow_windsock.store.columns import Document, Moment

CHUNK = 250_000  # characters of text in one statement, roughly

ColumnList = Sequence["sa.Column[Any]"]
Values = Sequence[Any]  # one row's, in the order of the columns


def insert_in_chunks(db: Connection, table: sa.Table, columns: ColumnList, rows: Iterable[Values]) -> None:
    """Inserts rows in chunks. The server stores one chunk while a thread builds the next."""
    statements = (table.insert().from_select(columns, selected(columns, chunk)) for chunk in _chunks(rows))
    for statement in ahead(statements):
        db.execute(statement)


def selected(columns: ColumnList, rows: Iterable[Values]) -> Any:
    """Returns a query that yields the rows, under the names and types of these columns."""
    return sa.select(*map(_unpacked, columns, zip(*rows, strict=True)))


def text_array(values: Sequence[str | None]) -> Any:
    """Returns an array of texts, joined by a random separator. Array syntax would escape every quote."""
    between, null = f"|{token_hex(8)}", token_hex(8)
    joined = between.join([null if text is None else text for text in values])
    # The empty text would give no element.
    return sa.func.string_to_array(joined, between, null) if joined else array([""], type_=sa.Text)


def _chunks(rows: Iterable[Values]) -> Iterator[list[Values]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum([len(value) for value in row if isinstance(value, str)])
        if size >= CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _unpacked(column: "sa.Column[Any]", values: Sequence[Any]) -> Any:
    """Returns one column of the rows. Several `unnest` calls in one query advance together, row by row."""
    if isinstance(column.type, Moment):
        value = sa.func.timezone("UTC", _unnested(_scalars(values, sa.DateTime(timezone=True))))
    elif isinstance(column.type, sa.String) or column.type is Document:  # no String in SQLAlchemy 1.4
        value = _unnested(text_array(values))  # a cast to the column's type would cut a long text
    else:
        value = _unnested(_scalars(values, column.type))
    return value.label(column.name)


def _unnested(array: Any) -> Any:
    # The subquery hides how long the array is, or the planner might scan a table instead of its index.
    return sa.func.unnest(sa.select(array).scalar_subquery())


def _scalars(values: Sequence[Any], of_type: Any) -> Any:
    """Returns an array of numbers, booleans or times. JSON writes these, and nulls, as an array does."""
    return sa.cast(sa.literal(f"{{{to_json(values).decode()[1:-1]}}}", sa.Text), sa.ARRAY(of_type))
