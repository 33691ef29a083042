"""The queries that read past states or plan a backlog give the same rows on each database."""

import pytest
import sqlalchemy as sa

from airflow_windsock.host.db import airflow_health, changes, past_runs, tables
from airflow_windsock.host.db.metadata import Metadata
from tests.support.airflow_tables import create_tables
from tests.support.timeline import START, at


@pytest.fixture
def is_migrated():
    return False


def test_starts_updates_pauses_and_heartbeats_are_read(store_url):
    orders = {"name": "orders", "uri": "s3://orders"}
    run = {"dag_id": "etl", "run_type": "scheduled", "state": "success"}
    rows = [
        *(
            (tables.dag_run, run | dict.fromkeys(["run_after", "start_date", "end_date"], at(minute)))
            for minute in (-30, -20, -10, 10)
        ),
        *((tables.asset_event, {"asset_id": 1, "timestamp": at(minute)}) for minute in (-20, -10, 10, 70)),
        (tables.asset, orders | {"id": 1}),
        (tables.asset_active, orders),
        (tables.log, {"dag_id": "etl", "event": "paused", "owner": "scheduler", "dttm": at(5)}),
        (tables.job, {"job_type": "SchedulerJob", "start_date": at(1), "latest_heartbeat": at(2)}),
        (tables.task_instance, {"dag_id": "etl", "run_id": "r", "task_id": "a", "scheduled_dttm": at(3)}),
    ]
    engine, metadata = sa.create_engine(store_url), Metadata(store_url)
    with engine.begin() as db:
        create_tables(db)
        for table, values in rows:
            db.execute(table.insert().values(values))
    engine.dispose()

    with metadata.read() as reading:
        starts = past_runs.starts(reading, "etl", START)
        assert sorted((each.place.due_at, each.started_at) for each in starts) == [
            (at(minute), at(minute)) for minute in (-20, -10, 10)
        ]
        assert past_runs.first_start_after(reading, "etl", START) == at(10)
        assert list(past_runs.scheduled_times(reading, [("etl", "r")])["etl", "r"].values()) == [at(3)]
        assert airflow_health.asset_updates(reading, "orders", START, at(60)) == [at(-10), at(10)]
        assert airflow_health.pause_entries(reading) == {"etl": [(at(5), True)]}
        assert airflow_health.lifetimes(reading) == {"scheduler": [(at(1), at(2))]}
    metadata.close()


def test_a_backlog_is_divided_by_its_tries_and_its_runs_are_found(store_url):
    run = {"dag_id": "etl", "run_id": "r", "state": "success"}
    task = run | {"task_id": "load", "map_index": -1}
    tasks = [task | {"end_date": at(-60), "updated_at": at(minute)} for minute in range(8)]
    engine, metadata = sa.create_engine(store_url), Metadata(store_url)
    with engine.begin() as db:
        create_tables(db)
        db.execute(tables.dag_run.insert().values(id=1, end_date=at(5), updated_at=at(60), **run))
        db.execute(tables.task_instance.insert(), tasks)
    engine.dispose()

    with metadata.read() as reading:
        assert changes.times_after_tries(reading, at(0), at(7), every=2, most=9) == [at(3), at(5)]
        assert changes.times_after_tries(reading, at(0), at(7), every=2, most=1) == [at(3)]
        assert sorted(changes.spans(reading, at(2), at(6))) == [(1, at(2), at(6)), (1, at(5), at(5))]
    metadata.close()
