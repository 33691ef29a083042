"""Puts the rows of a frozen store, `stores/SCHEMA.json`, into a database with the tables of that schema."""

import json
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from airflow_windsock.base.databases import parse_store_url
from airflow_windsock.store import migrations

STORES = Path(__file__).parent / "stores"


def read(schema):
    return json.loads((STORES / f"{schema}.json").read_text(encoding="utf-8"))


def restore(url, schema):
    with _connection(url) as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(config, schema)
        tables = _reflect(db)
        assert tables.keys() == read(schema)["tables"].keys()
        for name, rows in read(schema)["tables"].items():
            times = [column.name for column in tables[name].c if isinstance(column.type, sa.DateTime)]
            typed = [row | {key: _naive(row[key]) for key in times if row[key]} for row in rows]
            assert typed, f"{name} has no rows"
            db.execute(tables[name].delete())  # the first migration adds the lease's row
            db.execute(tables[name].insert(), typed)
            if db.dialect.name == "postgresql" and "id" in rows[0] and isinstance(rows[0]["id"], int):
                db.exec_driver_sql(
                    f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"
                )


def all_rows(url):
    """By table, read without any of Windsock's own types."""
    with _connection(url) as db:
        return {
            name: [row._asdict() for row in db.execute(table.select().order_by(*table.primary_key))]
            for name, table in _reflect(db).items()
        }


@contextmanager
def _connection(url):
    with sa.create_engine(parse_store_url(url), future=True, poolclass=sa.pool.NullPool).begin() as db:
        yield db


def _reflect(db):
    metadata = sa.MetaData()
    metadata.reflect(db, only=lambda name, _: name not in (migrations.VERSION_TABLE, "sqlite_sequence"))
    return metadata.tables


def _naive(text):
    return datetime.fromisoformat(text).replace(tzinfo=None)
