"""A reconciler on Airflow's tables as written by hand, in SQLite, with no Airflow."""

import json
from datetime import datetime, timedelta, timezone

import sqlalchemy as sa

from airflow_windsock.host.db import tables
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.reconciler.scanning import Reconciler

INSTALLED = datetime(2026, 3, 1, tzinfo=timezone.utc)
HOUR = 3600


def at(seconds):
    return INSTALLED + timedelta(seconds=seconds)


class ReconcilerRig:
    """Airflow 3's tables, and an engine that stores what it is given."""

    def __init__(self, url):
        self.url, self.database = url, sa.create_engine(url)
        self.stored, self.position = [], None
        with self.database.begin() as db:
            for table in vars(tables).values():
                if isinstance(table, sa.sql.expression.TableClause):
                    db.execute(sa.text(f"CREATE TABLE {table.name} ({', '.join(table.c.keys())})"))
        self.restart()

    def restart(self, base_url=lambda: "http://airflow", logs=None, **options):
        self.metadata = Metadata(self.url)
        self.reconciler = Reconciler(self.metadata, self.known, base_url, logs, **options)

    def known(self, identities):
        return {event.identity for event in self.stored} & set(identities)

    def write(self, statement):
        with self.database.begin() as db:
            db.execute(statement)

    def add(self, table, **row):
        self.write(table.insert().values(**row))

    def run(self, id_=1, state="running", ended=None, **row):
        self.write(tables.dag_run.delete().where(tables.dag_run.c.id == id_))
        ended = None if ended is None else at(ended)
        row = {"dag_id": "etl", "run_id": f"r{id_}", "run_type": "manual", "clear_number": 0} | row
        self.add(
            tables.dag_run, id=id_, state=state, run_after=at(0), end_date=ended, updated_at=ended, **row
        )

    def task(self, task_id, state, ended, run=1, updated=None, **row):
        row = {"dag_id": "etl", "run_id": f"r{run}", "map_index": -1, "try_number": 1, "max_tries": 0} | row
        times = {"start_date": at(ended - 1), "end_date": at(ended), "updated_at": at(updated or ended)}
        self.add(tables.task_instance, task_id=task_id, state=state, **times, **row)

    def request(self, event, seconds, arguments, **row):
        extra = arguments if isinstance(arguments, str) else json.dumps(arguments)
        self.add(tables.log, event=event, dttm=at(seconds), owner="ann", extra=extra, **row)

    def dag(self, dag_id="etl", parsed=0, stale=False, **row):
        file = f"{dag_id}.py"
        self.add(
            tables.dag,
            dag_id=dag_id,
            is_stale=stale,
            last_parsed_time=at(parsed),
            relative_fileloc=file,
            **row,
        )

    def scan(self, seconds, *snapshots):
        self.last = self.reconciler.scan(self.position, snapshots, INSTALLED, at(seconds))
        self.stored += self.last.events
        self.position = json.loads(json.dumps(self.last.position))
        return [(event.task_id, event.state) for event in self.last.events]
