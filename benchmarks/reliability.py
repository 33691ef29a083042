"""The list of DAGs with their reliability, over 13 months of daily totals."""

import random
from datetime import timedelta
from statistics import median

import psutil

from airflow_windsock.model.events import Event
from airflow_windsock.model.totals import KEPT, first_kept_day, start_of
from airflow_windsock.services import totals
from airflow_windsock.store import dags, events, tables
from airflow_windsock.store.database import Store
from benchmarks import full_store, outcomes
from benchmarks.browsing import TARGET_SECONDS
from benchmarks.databases import execute
from benchmarks.table import TableRow, duration, figure
from benchmarks.timing import seconds

ROUNDS = 9
PAGES = {
    "the list of DAGs, for 30 days": "/dags",
    "the same for 13 months": "/dags?period=13mo",
    "the same, sorted by the 95th percentile": "/dags?period=13mo&sort=p95",
    "the same, sorted by the usual finish": "/dags?period=13mo&sort=finish",
    "`GET /api/v1/dags`": "/api/v1/dags",
}
_COPY_DAY = """
INSERT INTO windsock_daily_totals (dag_id, {columns})
SELECT copy.dag_id, {columns} FROM copies copy JOIN windsock_daily_totals original
ON original.dag_id = copy.original AND day >= :first AND day < :next ORDER BY day
"""


def measure(bench):
    url = bench.database("totals_of_13_months", lambda: _database(bench))
    client = full_store.client(bench, url)
    listed = client.get("/windsock/api/v1/dags?period=13mo&sort=runs&order=asc").json()
    assert listed["total_entries"] == bench.fleet.size
    assert listed["dags"][0]["runs"] >= KEPT.days - 1
    for what, path in PAGES.items():
        wall, cpu = _times(client, url, path)
        yield TableRow(what, _text(wall, cpu), duration(TARGET_SECONDS), wall <= TARGET_SECONDS)
    yield TableRow("the CSV of all DAGs, for 30 days", _text(*_times(client, url, "/dags.csv")))
    [(size,)] = execute(url, "SELECT pg_total_relation_size('windsock_daily_totals')")
    yield TableRow("the daily totals of 13 months, on disk", f"{figure(size / 1e6)} MB")


def _text(wall, cpu):
    return f"{duration(wall)}, with {duration(cpu)} of CPU time"


def _times(client, url, path):
    """The median wall time, and the mean CPU time of this process and of its PostgreSQL backends."""
    client.get(f"/windsock{path}").raise_for_status()
    others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'"
    processes = [psutil.Process(), *(psutil.Process(pid) for (pid,) in execute(url, others))]

    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = cpu()
    walls = [seconds(lambda: client.get(f"/windsock{path}").raise_for_status()) for _ in range(ROUNDS)]
    return median(walls), (cpu() - before) / ROUNDS


def _database(bench):
    """Windsock counts the runs of one DAG of each schedule, and the others get a copy of its totals."""
    url, fleet = bench.empty_database(), bench.fleet
    originals = {dag.hours: dag.dag_id for dag in fleet.dags}
    store, first = Store(url), first_kept_day(fleet.now)
    with store.writing() as db:
        dags.save(db, outcomes.dags(fleet))
    for hours, dag_id in originals.items():
        runs = list(_runs(dag_id, hours, start_of(first), fleet.now))
        with store.writing() as db:
            events.record(db, runs)
    while totals.count_some(store, store.writing, fleet.now):
        pass
    store.close()

    copies = {dag.dag_id: originals[dag.hours] for dag in fleet.dags if dag.dag_id != originals[dag.hours]}
    execute(url, "CREATE TABLE copies (dag_id text, original text)")
    fill = "INSERT INTO copies SELECT unnest(CAST(:ids AS text[])), unnest(CAST(:originals AS text[]))"
    execute(url, fill, ids=list(copies), originals=list(copies.values()))
    execute(url, "INSERT INTO windsock_totalled_dags (dag_id, revision) SELECT dag_id, '' FROM copies")
    copy = _COPY_DAY.format(columns=", ".join(tables.daily_totals.columns.keys()[1:]))
    for day in range(0, KEPT.days, 10):
        execute(url, copy, first=first + timedelta(days=day), next=first + timedelta(days=day + 10))
    return url


def _runs(dag_id, hours, since, until):
    chance = random.Random(hours)
    for number in range((until - since) // timedelta(hours=hours)):
        due, took = since + timedelta(hours=hours * number), chance.lognormvariate(6.5, 0.4)
        state = "failed" if chance.random() < 0.04 else "success"
        at = min(due + timedelta(seconds=took), until)
        yield Event(
            kind="dag", state=state, dag_id=dag_id, run_id=str(number), at=at, run_at=due, duration=took
        )
