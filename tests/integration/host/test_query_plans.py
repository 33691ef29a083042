"""PostgreSQL looks up each run's tasks through an index, whatever its statistics say."""

import pytest
import sqlalchemy as sa

from airflow_windsock.host.db import mapped_items, state_counts, tries
from airflow_windsock.host.db.metadata import Metadata
from tests.support.airflow_tables import create_tables
from tests.support.timeline import START

RUNS = range(1, 51)
# The statistics are gathered while one mapped task has all the rows. Then come the runs of other DAGs.
SET_UP = """
CREATE INDEX ON task_instance (dag_id, run_id);
ALTER TABLE task_instance SET (autovacuum_enabled = false);
INSERT INTO task_instance (dag_id, run_id, task_id, map_index, state, updated_at)
SELECT 'mapped', 'first', 'load', n, 'failed', now() FROM generate_series(0, 5000) n;
ANALYZE task_instance;
INSERT INTO dag_run (id, dag_id, run_id) SELECT n, 'etl_' || n, 'second' FROM generate_series(1, 50) n;
INSERT INTO task_instance (dag_id, run_id, task_id, map_index, state, updated_at)
SELECT dag_id, run_id, 'load', -1, 'failed', now() FROM dag_run
"""
SCANS = sa.text("SELECT seq_scan, idx_scan FROM pg_stat_xact_user_tables WHERE relname = 'task_instance'")


@pytest.fixture(scope="module")
def url(postgres):
    url = postgres.create_database()
    with sa.create_engine(url, poolclass=sa.pool.NullPool).begin() as db:
        create_tables(db)
        db.exec_driver_sql(SET_UP)
    yield url
    postgres.drop_database(url)


@pytest.mark.parametrize(
    "read",
    [
        lambda reading: reading.rows(*tries.changes_in_runs(reading, RUNS, START.replace(year=2000), None)),
        lambda reading: tries.of_runs(reading, RUNS),
        lambda reading: mapped_items.large_runs(reading, RUNS),
        lambda reading: state_counts.count_runs(reading, RUNS),
    ],
    ids=["changed tries", "all tries", "large runs", "state counts"],
)
def test_the_table_is_not_scanned_for_each_run_after_a_huge_mapped_task(url, read):
    metadata = Metadata(url)
    with metadata.read() as reading:
        read(reading)
        [(scans, look_ups)] = reading.rows(SCANS)
    metadata.close()

    assert scans <= 1  # to detect the layout
    assert look_ups >= len(RUNS)
