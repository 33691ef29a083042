"""A read-only connection to Airflow's metadata database, apart from Airflow's own."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection, make_url

from airflow_windsock.host.tables import Schema

CONNECT_SECONDS = 10
STATEMENT_SECONDS = 60
KEYS_PER_QUERY = 250  # SQLite limits the depth of an expression to 1,000
VALUES_PER_QUERY = 5000


@dataclass(frozen=True)
class Reading:
    """One short transaction. On a database server, all of its queries see the same moment."""

    connection: Connection
    schema: Schema

    @property
    def dialect(self) -> str:
        return self.connection.dialect.name

    def rows(self, query: Any) -> Sequence[Any]:
        return self.connection.execute(query).all()

    def values(self, query: Any) -> Sequence[Any]:
        return self.connection.execute(query).scalars().all()

    def among(self, column: Any, values: Collection[Any]) -> Iterator[Any]:
        """Conditions, one for each query, that together select the rows with these values."""
        for batch in _batches(values, VALUES_PER_QUERY):
            yield column.in_(batch)

    def matching(self, columns: Sequence[Any], keys: Collection[tuple[Any, ...]]) -> Iterator[Any]:
        """Like `among`, for keys of several columns."""
        for batch in _batches(keys, KEYS_PER_QUERY):
            if self.dialect == "sqlite":  # which uses no index for a list of tuples
                pairs = (zip(columns, key, strict=True) for key in batch)
                yield sa.or_(*(sa.and_(*(column == value for column, value in key)) for key in pairs))
            else:
                yield sa.tuple_(*columns).in_(batch)


class Metadata:
    def __init__(self, url: str) -> None:
        self._engine = sa.create_engine(url, future=True, **_engine_options(url))
        self._schema: Schema | None = None

    @contextmanager
    def read(self) -> Iterator[Reading]:
        try:
            with self._engine.connect() as connection:
                for statement in _restrictions(connection):
                    connection.exec_driver_sql(statement)
                self._schema = self._schema or Schema(connection)
                yield Reading(connection, self._schema)
        except sa.exc.DBAPIError:
            self._schema = None  # `airflow db migrate` may have changed it
            raise

    def close(self) -> None:
        self._engine.dispose()


def _engine_options(url: str) -> dict[str, Any]:
    address = make_url(url)
    if address.get_backend_name() == "sqlite":
        # `airflow db reset` may replace the file.
        return {"poolclass": sa.pool.NullPool, "connect_args": {"timeout": CONNECT_SECONDS}}
    limits = {"connect_timeout": CONNECT_SECONDS}
    if address.get_driver_name() in ("psycopg2", "psycopg"):
        limits |= {"keepalives_idle": STATEMENT_SECONDS, "tcp_user_timeout": STATEMENT_SECONDS * 1000}
    elif address.get_driver_name() in ("mysqldb", "pymysql"):
        limits |= {"read_timeout": STATEMENT_SECONDS + CONNECT_SECONDS}
    return {"pool_size": 1, "max_overflow": 2, "pool_pre_ping": True, "connect_args": limits}


def _restrictions(connection: Connection) -> list[str]:
    if connection.dialect.name == "sqlite":
        return ["PRAGMA query_only = ON"]
    read_only = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    if connection.dialect.name == "postgresql":
        # LOCAL, since behind PgBouncer the next transaction on this connection may be Airflow's.
        return [read_only, f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'", "SET LOCAL jit = off"]
    if getattr(connection.dialect, "is_mariadb", False):
        return [f"SET time_zone = '+00:00', max_statement_time = {STATEMENT_SECONDS}", read_only]
    return [f"SET time_zone = '+00:00', max_execution_time = {STATEMENT_SECONDS * 1000}", read_only]


def _batches(values: Collection[Any], size: int) -> Iterator[list[Any]]:
    ordered = sorted(values)
    for start in range(0, len(ordered), size):
        yield ordered[start : start + size]
