"""Connections to a database server, for the store and for reading Airflow's tables alike."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import URL, Connection, Engine

from airflow_windsock.base.reply_timeout import limit_replies

CONNECT_SECONDS = 5


def server_engine(
    url: URL, connect_args: Mapping[str, Any], schema: str | None, *, reply_seconds: int, **options: Any
) -> Engine:
    """It gives up on a server that has gone silent. `connect_args` and `schema` are as Airflow means them."""
    limits: dict[str, int | None] = {"connect_timeout": CONNECT_SECONDS}
    if url.get_driver_name() in ("psycopg2", "psycopg"):
        limits |= {"keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": reply_seconds * 1000}
    elif url.get_driver_name() in ("mysqldb", "pymysql"):
        limits |= {"read_timeout": reply_seconds, "write_timeout": reply_seconds}
    if url.get_driver_name() in ("psycopg2", "psycopg") and "client_encoding" not in url.query:
        # The default is the database's own encoding, and drivers take SQL_ASCII to allow ASCII alone.
        connect_args = {"client_encoding": "utf8", **connect_args}
    if url.get_driver_name() == "psycopg":
        limits["prepare_threshold"] = None  # behind PgBouncer, the next transaction may not find a statement

    is_postgresql = url.get_backend_name() == "postgresql"
    if schema and not is_postgresql:
        url = url.set(database=schema)  # to MySQL they are one thing
    engine = sa.create_engine(
        url, future=True, pool_pre_ping=True, connect_args={**connect_args, **limits}, **options
    )
    if is_postgresql:
        limit_replies(engine, seconds=reply_seconds, ping_seconds=CONNECT_SECONDS)
    if schema and is_postgresql:

        @sa.event.listens_for(engine, "begin")
        def use_schema(db: Connection) -> None:
            # LOCAL, since behind PgBouncer the next transaction on this connection may be another's.
            db.exec_driver_sql(f"SET LOCAL search_path = {db.dialect.identifier_preparer.quote(schema)}")

    return engine
