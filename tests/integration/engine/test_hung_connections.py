"""Connections whose server has stopped answering, though its machine still does."""

import signal
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from airflow_windsock.base import databases
from airflow_windsock.host.db import metadata
from airflow_windsock.store import database, migrations
from airflow_windsock.store.database import Store

SILENT = "did not answer within 1 seconds"


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(database, "REPLY_SECONDS", 1)
    monkeypatch.setattr(databases, "CONNECT_SECONDS", 2)


@pytest.fixture(params=[driver for driver in ("psycopg2", "psycopg") if find_spec(driver)])
def url(request, postgres):
    return postgres.create_database().replace("psycopg2", request.param)


@pytest.fixture
def store(url):
    with closing(Store(url)) as store:
        yield store


def backend(db):
    return db.exec_driver_sql("SELECT pg_backend_pid()").scalar()


@contextmanager
def frozen(pid):
    process = psutil.Process(pid)
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture
def freeze():
    with ExitStack() as stack:
        yield lambda pid: stack.enter_context(frozen(pid))


@pytest.mark.parametrize(
    "then",
    [lambda db: db.execute(sa.select(1)), lambda db: db.exec_driver_sql("SELECT 1"), lambda db: None],
    ids=["a query", "plain SQL", "the commit"],
)
def test_a_transaction_on_a_frozen_connection_fails_and_the_next_works(store, freeze, then):
    def transaction():
        with store.writing() as db:
            freeze(backend(db))
            then(db)

    with pytest.raises(sa.exc.OperationalError, match=SILENT):
        transaction()

    with store.writing() as db:
        assert backend(db)


def test_a_pooled_connection_that_froze_is_replaced_and_logged(store, freeze, caplog):
    with store.reading() as db:
        first = backend(db)
    freeze(first)

    with store.reading() as db:
        assert backend(db) != first
    assert "did not answer within 2 seconds" in caplog.text


def test_a_read_of_airflows_tables_on_a_frozen_connection_fails_and_the_next_works(url, freeze, monkeypatch):
    def impatient(*arguments, **options):
        return databases.server_engine(*arguments, **options | {"reply_seconds": 1})

    monkeypatch.setattr(metadata, "server_engine", impatient)
    # The database is empty.
    monkeypatch.setattr(metadata, "Schema", repr)
    monkeypatch.setattr(metadata.layouts, "detect", repr)

    def read():
        with airflow.read() as reading:
            freeze(backend(reading.connection))
            reading.rows(sa.select(1))

    with closing(metadata.Metadata(url)) as airflow:
        with pytest.raises(sa.exc.OperationalError, match=SILENT):
            read()

        with airflow.read() as reading:
            assert reading.values(sa.select(1)) == [1]


def test_a_migration_may_take_longer_than_any_other_statement(store, monkeypatch):
    upgrade, seen = migrations.upgrade, []

    def slowly(db):
        db.exec_driver_sql("SELECT pg_sleep(2)")
        seen.append(store.is_upgrading)
        upgrade(db)

    monkeypatch.setattr(migrations, "upgrade", slowly)

    with store.reading():
        assert (seen, store.is_upgrading) == ([True], False)


def test_a_frozen_mysql_server_is_given_up_on(mysql, monkeypatch):
    url = mysql.create_database()
    with monkeypatch.context() as patch:
        patch.setattr(database, "REPLY_SECONDS", 30)
        with closing(Store(url)) as migrated, migrated.reading() as db:
            pid = int(Path(db.exec_driver_sql("SELECT @@pid_file").scalar()).read_text())

    def query():
        with store.reading() as db, frozen(pid):
            db.execute(sa.select(1))

    with closing(Store(url)) as store:
        with pytest.raises(sa.exc.OperationalError, match="timed out"):
            query()

        with store.reading() as db:
            assert db.scalar(sa.select(1)) == 1
