"""What the engine's regular reads of Airflow's tables cost, at two sizes of history and under load."""

from contextlib import closing
from datetime import timedelta
from functools import partial
from random import Random
from statistics import median
from unittest.mock import patch

from airflow_windsock.config import parse
from airflow_windsock.engine.collector import LIST_DAGS_EVERY, SCAN_EVERY, Collector
from airflow_windsock.engine.conditions.evaluator import POLL_EVERY, ConditionEvaluator
from airflow_windsock.engine.conditions.live_facts import FactsCache
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.reconciler.changed_runs import OVERLAP
from airflow_windsock.reconciler.position import Position
from airflow_windsock.reconciler.scanning import Reconciler
from airflow_windsock.reconciler.sweeps import SWEEP_EVERY
from airflow_windsock.store import key_values, occurrences, time_repairs
from airflow_windsock.store.database import Store
from airflow_windsock.store.leases import LeaderElector
from benchmarks import rules, seeding, usage
from benchmarks.databases import execute
from benchmarks.fleet import DAYS, TASKS, FleetRun
from benchmarks.growth import TENTH, growth
from benchmarks.table import TableRow, duration
from benchmarks.timing import medians, seconds

TARGET_SECONDS = 0.25
BUSY_PASSES = 30
ENDING = 0.02  # of the open runs have a task end before each pass
_END_TASKS = """
UPDATE task_instance SET end_date = :now, updated_at = :now,
  state = CASE WHEN mod(hashtext(id::text), 30) = 0 THEN 'failed' ELSE 'success' END
WHERE id = ANY (ARRAY(SELECT id FROM task_instance WHERE state = 'running' ORDER BY start_date LIMIT :count))
"""


def measure(bench):
    small, large = (Reader(bench.fleet_database(days), bench.fleet.now) for days in (TENTH, DAYS))
    with closing(small), closing(large):
        for reader in (small, large):
            reader.settle()
        yield growth("an idle reconciler pass", *medians(small.scan, large.scan, rounds=60))
        for what, step, rounds in STEPS:
            times = medians(partial(step, small), partial(step, large), rounds=rounds)
            yield growth(what, *times, has_target=False)
    yield busy_pass(bench, large.url)


def busy_pass(bench, url):
    start = bench.fleet.now + timedelta(hours=2)
    open_runs = _open_a_run_of_each_dag(bench.fleet, url, start)
    reader, times, ending = Reader(url, start), [], max(1, round(open_runs * ENDING))
    with closing(reader):
        reader.catch_up()  # an engine begins with a sweep, and those runs' tasks are a backlog
        before = usage.scans(url)["task_instance"].seq_scan
        for _ in range(BUSY_PASSES):
            execute(url, _END_TASKS, now=reader.now, count=ending)
            times.append(seconds(reader.scan))
    scans = usage.scans(url)["task_instance"].seq_scan - before
    return TableRow(
        f"a reconciler pass with {open_runs:,} runs open, which stores {ending} new outcomes",
        f"{duration(median(times))}, at most {duration(max(times))}; {scans} sequential scans",
        f"{duration(TARGET_SECONDS)}, and no sequential scan of `task_instance`",
        median(times) <= TARGET_SECONDS and scans == 0,
    )


def _open_a_run_of_each_dag(fleet, url, now):
    random = Random(0)
    [(newest,)] = execute(url, "SELECT max(id) FROM dag_run")
    runs = [
        FleetRun(id_, dag, now - timedelta(seconds=age), dag.pace, None, None, "manual")
        for id_, dag in enumerate(fleet.dags, start=newest + 1)
        for age in [random.uniform(0, dag.pace * (len(TASKS) - 1))]
    ]
    seeding.add_runs(url, runs, now)
    execute(url, "ANALYZE dag_run, task_instance")
    return len(runs)


class Reader:
    """The parts of an engine that read Airflow and store what they find. Each step moves their clock."""

    def __init__(self, url, now, conditions=rules.CONDITIONS):
        self.url, self.now = url, now
        self._polled_at = now
        self._metadata, self._store = Metadata(url), Store(url)
        self._lease = LeaderElector(self._store).try_acquire()
        with self._lease.writing() as db:
            key_values.INSTALLED_AT.put(db, now - SWEEP_EVERY)
        facts_cache = FactsCache(self._metadata, _base_url)
        reconciler = partial(Reconciler, self._metadata, base_url=_base_url, graphs=facts_cache.graphs)
        self._collector = Collector(self._lease, reconciler)
        self._evaluator = ConditionEvaluator(self._lease, facts_cache)
        self._conditions = parse(conditions, "windsock.yaml", {}, {})

    def scan(self, after=SCAN_EVERY):
        self.now += after
        # This clock runs ahead of the server's, which an engine would go by instead.
        with patch.object(time_repairs, "clock_error", return_value=timedelta(0)):
            self._collector.collect(self.now, error_text=True)

    def catch_up(self):
        began_at = self.now
        self.scan()
        while self._swept_until() <= began_at:
            self.scan()

    def _swept_until(self):
        with self._store.reading() as db:
            return Position.load(key_values.POSITION.get(db)).swept_until

    def settle(self):
        """From here on, no row is recent."""
        self.scan(after=2 * OVERLAP)

    def sweep(self):
        self.scan(after=SWEEP_EVERY)

    def list_dags(self):
        self.now += LIST_DAGS_EVERY
        assert self._collector.list_dags(self.now)

    def poll(self):
        self._polled_at += POLL_EVERY  # a clock of its own, or by now every DAG would have missed its run
        self._evaluator.poll(self._conditions, self._polled_at)
        assert self._evaluator.fault is None, self._evaluator.fault

    def forecasts(self):
        with self._store.reading() as db:
            return occurrences.FORECASTS.get(db)

    def close(self):
        self._lease.release()
        self._metadata.close()
        self._store.close()


# Each with the number of times that it is measured.
STEPS = [
    ("its sweep, every 5 minutes", Reader.sweep, 7),
    ("listing the DAGs, every minute", Reader.list_dags, 15),
    ("checking each kind of condition on every DAG, every 5 s", Reader.poll, 15),
]


def _base_url():
    return "http://airflow.test"
