"""What every benchmark is given: the fleet, databases that hold it, and Airflow."""

import json
import os
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks import seeding
from benchmarks.databases import Databases
from benchmarks.fleet import DAGS, DAYS, Fleet
from tests.support.airflow import Airflow
from tests.support.postgres import Postgres


class Bench:
    """Each database is a new copy, given by its URL, and is dropped when the benchmark ends."""

    def __init__(self, scale, now, databases, scratch):
        self.scale = scale
        self.fleet = Fleet(self.scaled(DAGS), now)
        self.databases = databases
        self._scratch = scratch

    @classmethod
    @contextmanager
    def open(cls, scale, keep=None):
        keep = keep and keep.resolve()
        with TemporaryDirectory() as scratch, Postgres(durable=True, keep=keep) as server:
            os.environ["AIRFLOW_HOME"] = scratch  # a benchmark that imports Airflow must not use the user's
            seeded_at = (keep or Path(scratch)) / "seeded-at.json"
            if not seeded_at.exists():
                seeded_at.write_text(json.dumps(int(datetime.now(timezone.utc).timestamp())))
            now = datetime.fromtimestamp(json.loads(seeded_at.read_text()), timezone.utc)
            yield cls(scale, now, Databases(server), Path(scratch))

    def scaled(self, full_size):
        return max(1, round(full_size * self.scale))

    def folder(self):
        return Path(mkdtemp(dir=self._scratch))

    def airflow(self, url, **options):
        """An Airflow on that database, for a `with` block. It has a home, and no process yet."""
        return Airflow(self.folder(), url, **options)

    def empty_database(self):
        return self.databases.copy()

    def migrated_database(self):
        """With Airflow's tables, and nothing in them."""

        def build():
            with self.airflow(self.empty_database()) as airflow:
                airflow.migrate()
            return airflow.database_url

        return self.databases.copy(self.databases.template("migrated", build))

    def fleet_database(self, days=DAYS):
        """With the fleet's DAGs and their last `days` of history, and none of Windsock's tables."""

        def with_dags():
            with self.airflow(self.migrated_database()) as airflow:
                seeding.add_dags(airflow, self.fleet)
            return airflow.database_url

        def with_history():
            url = self.database("dags", with_dags)
            seeding.add_history(url, self.fleet, days)
            return url

        return self.database(f"fleet_{days}_days", with_history)

    def database(self, name, build):
        """A copy of what `build()` returns, which is called only once for a name and a scale."""
        return self.databases.copy(self._template(name, build))

    def keep(self, name, url):
        """Gives up a database, so that `database(name, ...)` need not build it."""
        self._template(name, lambda: url)

    def _template(self, name, build):
        return self.databases.template(f"{name}_of_{len(self.fleet.dags)}", build)

    def drop_copies(self):
        self.databases.drop_copies()
