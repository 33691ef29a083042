"""Many rows to PostgreSQL as one text. Binding each value costs several times as much as storing it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from io import StringIO
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

Rows = Sequence[Mapping[str, Any]]


def copy(db: Connection, table: sa.Table, rows: Rows) -> None:
    names = list(rows[0])
    statement = (
        f"COPY {table.name} ({', '.join(map(db.dialect.identifier_preparer.quote, names))}) FROM STDIN"
    )
    text = "".join(["\t".join([_field(row[name]) for name in names]) + "\n" for row in rows])
    # SQLAlchemy has no COPY, so the driver is called, and its errors are wrapped as all others are.
    driver: Any = db.dialect.dbapi
    try:
        cursor: Any = db.connection.cursor()
        with cursor:
            if db.dialect.driver == "psycopg2":
                cursor.copy_expert(statement, StringIO(text), size=len(text))
            else:
                with cursor.copy(statement) as stream:
                    stream.write(text)
    except driver.Error as error:
        raise sa.exc.DBAPIError.instance(statement, None, error, driver.Error) from error


def records(table: sa.Table, rows: Rows) -> Any:
    """The rows as something to select from, with the types of a table's columns."""
    text = json.dumps(rows, default=_moment, ensure_ascii=False, separators=(",", ":"))
    function = sa.func.json_to_recordset(sa.cast(sa.literal(text, sa.Text), sa.JSON))
    columns = (sa.column(name, table.c[name].type) for name in rows[0])
    return function.table_valued(*columns).render_derived(with_types=True)


def _field(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")
    if value is None:
        return r"\N"
    return _moment(value) if isinstance(value, datetime) else str(value)


def _moment(time: datetime) -> str:
    """A `Moment` column has no zone, so it drops the offset."""
    return time.astimezone(timezone.utc).isoformat()
