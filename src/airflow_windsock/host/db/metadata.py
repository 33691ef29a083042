"""This is Windsock's read-only connection to Airflow's metadata database. It shares no pool with Airflow."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import URL, Connection, Engine, make_url

from airflow_windsock.base.batches import batches
from airflow_windsock.base.databases import EngineFactory, connect, server_engine
from airflow_windsock.host import settings
from airflow_windsock.host.db import layouts
from airflow_windsock.host.db.tables import Schema
from airflow_windsock.host.urls import Pages

LOCK_SECONDS = 10  # on SQLite
STATEMENT_SECONDS = 60
# The server ends a transaction whose client has gone silent, or a frozen engine would block a migration.
IDLE_SECONDS = 60
# Well within PostgreSQL's `deadlock_timeout`, after which it might end a migration and spare the reader.
TABLE_LOCK_MILLISECONDS = 200
KEYS_PER_QUERY = 250  # SQLite limits the depth of an expression to 1,000
VALUES_PER_QUERY = 5000

_ELEMENTS: dict[type, Any] = {str: sa.Text, int: sa.Integer, datetime: sa.DateTime(timezone=True)}


@dataclass(frozen=True)
class Reading:
    """One short read-only transaction. On a database server, all of its queries see the same moment."""

    connection: Connection
    schema: Schema
    layout: layouts.Layout

    @property
    def dialect(self) -> str:
        return self.connection.dialect.name

    def pages(self, base_url: str) -> Pages:
        """Return the pages of the Airflow version that made this database."""
        return Pages(base_url, self.schema.is_airflow_3)

    def rows(self, query: Any) -> Sequence[Any]:
        return self.connection.execute(query).all()

    def values(self, query: Any) -> Sequence[Any]:
        return self.connection.execute(query).scalars().all()

    def rows_among(self, query: Any, column: Any, values: Collection[Any]) -> list[Any]:
        return [row for among in self.among(column, values) for row in self.rows(query.where(among))]

    def rows_matching(self, query: Any, columns: Sequence[Any], keys: Collection[Any]) -> list[Any]:
        return [row for match in self.matching(columns, keys) for row in self.rows(query.where(match))]

    def among(self, column: Any, values: Collection[Any]) -> Iterator[Any]:
        """Yield conditions, one for each query, that together select the rows with these values."""
        for batch in self._batches(values, VALUES_PER_QUERY):
            yield column == sa.any_(_array(batch)) if self.dialect == "postgresql" else column.in_(batch)

    def matching(self, columns: Sequence[Any], keys: Collection[tuple[Any, ...]]) -> Iterator[Any]:
        """Yield conditions as `among` does, for keys of several columns."""
        for batch in self._batches(keys, KEYS_PER_QUERY):
            if self.dialect == "postgresql":  # it plans a list of tuples for longer than it runs it
                listed = sa.func.unnest(*map(_array, zip(*batch, strict=True)))
                rows = listed.table_valued(*(column.name for column in columns)).render_derived()
                yield sa.tuple_(*columns).in_(sa.select(*rows.c))
            elif self.dialect == "sqlite":  # it uses no index for a list of tuples
                pairs = (zip(columns, key, strict=True) for key in batch)
                yield sa.or_(*(sa.and_(*(column == value for column, value in key)) for key in pairs))
            else:
                yield sa.tuple_(*columns).in_(batch)

    def _batches(self, values: Collection[Any], size: int) -> Iterator[list[Any]]:
        # An array has no limit, and a query that scans its table would do so again for each batch.
        return batches(sorted(values), len(values) if self.dialect == "postgresql" else size)


class Metadata:
    """Opens read-only transactions on Airflow's database, and detects which tables it has."""

    def __init__(
        self,
        url: str,
        connect_args: Mapping[str, Any] | None = None,
        schema: str | None = None,
        create_engine: EngineFactory | None = None,
    ) -> None:
        self._engine = _create_engine(make_url(url), connect_args or {}, schema, create_engine)
        self._tables: tuple[Schema, layouts.Layout] | None = None

    @classmethod
    def of_airflow(cls) -> "Metadata":
        return cls(*settings.metadata_database())

    @contextmanager
    def read(self) -> Iterator[Reading]:
        try:
            with connect(self._engine, _restrict) as connection:
                self._tables = self._tables or (Schema(connection), layouts.detect(connection))
                yield Reading(connection, *self._tables)
        except sa.exc.DBAPIError:
            self._tables = None  # `airflow db migrate` may have changed them
            raise

    def close(self) -> None:
        self._engine.dispose()


def _array(values: Sequence[Any]) -> Any:
    """Bind the values as one array. With a parameter for each, SQLAlchemy takes longer than the server."""
    element = next(sql for python, sql in _ELEMENTS.items() if isinstance(values[0], python))
    return sa.cast(list(values), sa.ARRAY(element))


def _create_engine(
    url: URL, connect_args: Mapping[str, Any], schema: str | None, create_engine: EngineFactory | None
) -> Engine:
    if url.get_backend_name() == "sqlite":
        # No pool, since `airflow db reset` may replace the file.
        return sa.create_engine(
            url, future=True, poolclass=sa.pool.NullPool, connect_args={"timeout": LOCK_SECONDS}
        )
    timeout = STATEMENT_SECONDS + 10  # lets the server's own limit come first
    return server_engine(
        url, connect_args, schema, create_engine, reply_seconds=timeout, pool_size=1, max_overflow=2
    )


def _restrict(connection: Connection) -> None:
    for statement in _restrictions(connection):
        connection.exec_driver_sql(statement)


def _restrictions(connection: Connection) -> list[str]:
    if connection.dialect.name == "sqlite":
        return ["PRAGMA query_only = ON"]
    read_only = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    if connection.dialect.name == "postgresql":
        # LOCAL, since behind PgBouncer the next transaction on this connection may be Airflow's.
        return [
            f"{read_only}; SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s';"
            f" SET LOCAL idle_in_transaction_session_timeout = '{IDLE_SECONDS}s';"
            f" SET LOCAL lock_timeout = '{TABLE_LOCK_MILLISECONDS}ms';"
            " SET LOCAL jit = off; SET LOCAL TimeZone = 'UTC'"
        ]
    session = f"SET time_zone = '+00:00', wait_timeout = {IDLE_SECONDS}"
    if getattr(connection.dialect, "is_mariadb", False):
        return [f"{session}, max_statement_time = {STATEMENT_SECONDS}", read_only]
    return [f"{session}, max_execution_time = {STATEMENT_SECONDS * 1000}", read_only]
