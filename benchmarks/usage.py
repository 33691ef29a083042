"""Reads PostgreSQL's own statistics, to see what the server was asked to do."""

from benchmarks.databases import execute
from tests.support.waiting import wait_for

_OTHERS = """
SELECT pid FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


def scans(url):
    """By table, the sequential scans and those of its indexes so far.

    It ends the database's other connections, as only then have they handed in all their counts.
    """
    execute(url, f"SELECT pg_terminate_backend(pid) FROM ({_OTHERS}) others")
    wait_for(lambda: not execute(url, _OTHERS), "the connections to end")
    query = "SELECT relname, seq_scan, coalesce(idx_scan, 0) AS idx_scan FROM pg_stat_user_tables"
    return {row.relname: row for row in execute(url, query)}
