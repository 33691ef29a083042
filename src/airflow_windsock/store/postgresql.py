"""Many rows to PostgreSQL as one text. Binding each value costs several times as much as storing it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timezone
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.engine import Connection

from airflow_windsock.batches import batches
from airflow_windsock.store.columns import Moment

Row = Mapping[str, Any]
ROWS_IN_A_CHUNK = 100  # the server stores one chunk while the next is made


def copy(db: Connection, table: sa.Table, names: Sequence[str], rows: Iterable[Row]) -> None:
    columns = ", ".join(map(db.dialect.identifier_preparer.quote, names))
    statement = f"COPY {table.name} ({columns}) FROM STDIN"
    lines = ("\t".join([_field(row[name]) for name in names]) + "\n" for row in rows)
    chunks = map("".join, batches(lines, ROWS_IN_A_CHUNK))
    # SQLAlchemy has no COPY, so the driver is called, and its errors are wrapped as all others are.
    driver: Any = db.dialect.dbapi
    connection: Any = db.connection
    try:
        with connection.cursor() as cursor:
            if db.dialect.driver == "psycopg2":
                cursor.copy_expert(statement, SimpleNamespace(read=lambda size: next(chunks, "")))
            else:
                with cursor.copy(statement) as stream:
                    for chunk in chunks:
                        stream.write(chunk)
    except driver.Error as error:
        raise sa.exc.DBAPIError.instance(statement, None, error, driver.Error) from error


def selected(columns: Sequence["sa.Column[Any]"], rows: Iterable[Iterable[Any]]) -> Any:
    """A query that gives the rows, under the names and types of these columns."""
    return sa.select(*map(_unpacked, columns, zip(*rows, strict=True)))


def _unpacked(column: "sa.Column[Any]", values: Sequence[Any]) -> Any:
    """Several of these in one query advance together, row by row."""
    array = sa.cast(sa.literal(to_json(values).decode(), sa.Text), sa.JSON)
    value: Any = sa.func.json_array_elements_text(array)
    if isinstance(column.type, Moment):
        value = sa.func.timezone("UTC", sa.cast(value, sa.DateTime(timezone=True)))
    elif not isinstance(column.type, sa.String):  # a cast would cut a long text, not refuse it
        value = sa.cast(value, column.type)
    return value.label(column.name)


def _field(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")
    if value is None:
        return r"\N"
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).isoformat()  # a `Moment` has no zone, and drops the offset
    return str(value)
