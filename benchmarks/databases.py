"""Databases on the benchmarks' own server: templates that are built once, and copies to work in."""

import logging
from itertools import count

import sqlalchemy as sa

log = logging.getLogger(__name__)


def execute(url, statement, **parameters):
    """Runs and commits one statement, and returns its rows."""
    engine = sa.create_engine(url, poolclass=sa.pool.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        result = connection.execute(sa.text(statement), parameters)
        return result.all() if result.returns_rows else []


class Databases:
    def __init__(self, server):
        self._server = server
        self._numbers = count(1)
        self.version = self._ask("SHOW server_version")[0][0].split()[0]
        self.drop_copies()  # of a run that was interrupted

    def copy(self, template="template1"):
        """The URL of a new database, which lasts until the benchmark ends."""
        name = f"copy_{next(self._numbers)}"
        self._clone(template, name)
        return self._server.url(name)

    def template(self, name, build):
        """Returns `name`. If there is no such template, `build()` gives the URL of the copy to become it."""
        if name not in self._names():
            log.info("Building %s", name)
            url = build()
            execute(url, "VACUUM (FREEZE, ANALYZE)")  # or each copy's first reader would do this work
            built = sa.engine.make_url(url).database
            self._ask(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{built}'")
            self._ask(f"ALTER DATABASE {built} RENAME TO {name}")
        return name

    def drop_copies(self):
        for name in self._names():
            if name.startswith("copy_"):
                self._ask(f"DROP DATABASE {name} WITH (FORCE)")

    def _clone(self, template, name):
        # From version 15, the default is to copy through the write-ahead log, at several times the cost.
        strategy = "STRATEGY FILE_COPY" if int(self.version.split(".")[0]) >= 15 else ""
        self._ask(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")

    def _names(self):
        return [name for (name,) in self._ask("SELECT datname FROM pg_database")]

    def _ask(self, statement):
        return execute(self._server.url("postgres"), statement)
