"""Counts Airflow's runs and tasks by state, at a cost that grows only with what changed.

A DAG's count is the sum of its *settled* runs, which is remembered, and its *followed* runs (open or newly
ended), which are read in every pass. Settled runs are counted again when a sign of change marks the DAG
*dirty*, and otherwise in rotation, a few DAGs in each pass, to catch changes that leave no sign.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_windsock.base.clock import LONG_AGO
from airflow_windsock.host.db import runs
from airflow_windsock.host.db import state_counts as queries
from airflow_windsock.host.db.graphs import Graph, Graphs
from airflow_windsock.host.db.metadata import Metadata, Reading
from airflow_windsock.host.db.state_counts import DagInfo, RunCount, RunName, Tasks
from airflow_windsock.store import state_counts
from airflow_windsock.store.leases import Lease
from airflow_windsock.store.state_counts import StateCounts

COUNT_EVERY = timedelta(seconds=10)
CATCH_UP_EVERY = timedelta(seconds=1)
LOG_OVERLAP = timedelta(seconds=30)  # Airflow logs a request before it acts
# A run's tasks can end after it. Longer than the overlap, or its log entries would mark its DAG dirty.
FOLLOW_ENDED = timedelta(minutes=1)
# How many task rows a pass may count again, so that no alert waits long behind it.
DIRTY_ROWS = 100_000
ROUTINE_ROWS = 20_000  # on average: a larger DAG uses up the budget of the next passes
ROWS_PER_DAG = 500  # the cost of a query, however few rows it finds


@dataclass
class _Count:
    runs: Counter[str] = field(default_factory=Counter)
    tasks: Tasks = field(default_factory=Counter)
    last: tuple[datetime, str] = (LONG_AGO, "")  # when a run last changed, and its state

    def add_runs(self, state: str, number: int, updated_at: datetime | None) -> None:
        self.runs[state] += number
        self.last = max(self.last, (updated_at or LONG_AGO, state))

    def add(self, run: RunCount) -> None:
        self.add_runs(run.state, 1, run.updated_at)
        self.tasks.update(run.tasks)


class _AllCounts:
    """The counts of all DAGs, as of the last read of Airflow's tables."""

    def __init__(self, newest_id: int, now: datetime) -> None:
        self.dags: dict[str, DagInfo] = {}
        self.dirty: dict[str, None] = {}  # the DAGs to count again, the longest waiting first
        self._settled: dict[str, _Count] = {}  # the longest uncounted first
        self._followed: dict[str, dict[RunName, RunCount]] = defaultdict(dict)
        self._changed_at: dict[RunName, datetime] = {}  # has every followed run
        self._newest_id = newest_id
        self._read_at = now
        self._routine_credit = 0

    def update(self, reading: Reading, now: datetime) -> set[str]:
        """Reads what changed, and returns the DAGs whose counts may have changed."""
        self.dags = queries.dag_infos(reading)
        mentions = queries.mentions(reading, min(self._read_at, now) - LOG_OVERLAP)
        self._read_at = now
        changed = self._follow(reading, now)

        followed = {(name.dag_id, name.run_id) for name in self._changed_at}
        dirty = mentions.dag_ids | {dag_id for dag_id, _ in mentions.runs - followed}
        dirty |= self.dags.keys() if mentions.everything else self.dags.keys() - self._settled.keys()
        self.dirty = {id_: None for id_ in [*self.dirty, *dirty] if id_ in self.dags}
        self._settled = {id_: count for id_, count in self._settled.items() if id_ in self.dags}

        routine = [dag_id for dag_id in self._settled if dag_id not in self.dirty]
        self._recount(reading, list(self.dirty), DIRTY_ROWS, changed)
        self._routine_credit = self._recount(
            reading, routine, min(self._routine_credit, 0) + ROUTINE_ROWS, changed
        )
        self._settle(now)
        return changed

    def dag_counts(self, dag_id: str, labels: Mapping[str, str]) -> StateCounts | None:
        """Returns a DAG's counts, or None while it waits to be counted."""
        if dag_id in self.dirty or (settled := self._settled.get(dag_id)) is None:
            return None
        count = _Count(settled.runs.copy(), settled.tasks.copy(), settled.last)
        for run in self._followed[dag_id].values():
            count.add(run)
        return StateCounts(
            owner=self.dags[dag_id].owner,
            paused=self.dags[dag_id].paused,
            labels=dict(labels),
            runs=dict(sorted(count.runs.items())),
            last_state=count.last[1] or None,
            tasks=sorted((*key, number) for key, number in count.tasks.items()),
        )

    def _follow(self, reading: Reading, now: datetime) -> set[str]:
        new = queries.ids_above(reading, self._newest_id)
        found = queries.count_runs(
            reading, new | runs.open_ids(reading) | {name.id for name in self._changed_at}
        )
        self._newest_id = queries.newest_id(reading)
        changed = set()
        for name in self._changed_at.keys() - found.keys():  # deleted
            del self._followed[name.dag_id][name], self._changed_at[name]
            self.dirty[name.dag_id] = None  # SQLite may have given its id to a new run
        for name, run in found.items():
            if name not in self._changed_at and name.id not in new:  # it had settled, and was cleared
                self.dirty[name.dag_id] = None
            if run != self._followed[name.dag_id].get(name):
                self._followed[name.dag_id][name], self._changed_at[name] = run, now
                changed.add(name.dag_id)
        return changed

    def _recount(self, reading: Reading, dag_ids: Collection[str], rows: int, counted: set[str]) -> int:
        """Counts DAGs, and adds them to `counted`, within a budget of rows. Returns what is left of it."""
        for dag_id in dag_ids:
            if rows <= 0:
                break
            followed = self._followed[dag_id]
            count = _Count(tasks=queries.tasks_of_dag(reading, dag_id))
            rows -= max(count.tasks.total(), ROWS_PER_DAG)
            for run in followed.values():
                count.tasks -= run.tasks
            for group in queries.runs_of_dag(reading, dag_id, apart_from=[name.id for name in followed]):
                count.add_runs(*group)
            self._settled.pop(dag_id, None)
            self._settled[dag_id] = count
            self.dirty.pop(dag_id, None)
            counted.add(dag_id)
        return rows

    def _settle(self, now: datetime) -> None:
        for name, changed_at in list(self._changed_at.items()):
            run = self._followed[name.dag_id][name]
            if run.state in runs.ENDED and now - changed_at >= FOLLOW_ENDED:
                del self._followed[name.dag_id][name], self._changed_at[name]
                if name.dag_id in self._settled:
                    self._settled[name.dag_id].add(run)


class StateCounter:
    """Keeps the stored counts behind airflow-exporter's metrics up to date."""

    def __init__(self, lease: Lease, metadata: Metadata, graphs: Graphs) -> None:
        self._lease = lease
        self._metadata = metadata
        self._graphs = graphs
        self._counts: _AllCounts | None = None
        self._described: dict[str, tuple[DagInfo, Mapping[str, str]]] = {}

    def count(self, now: datetime) -> bool:
        """Updates the stored counts, and returns whether some DAGs still wait to be counted."""
        # A pass that fails leaves the counts half done, so the next starts again.
        counts, self._counts = self._counts, None
        with self._metadata.read() as reading:
            counts = counts or _AllCounts(queries.newest_id(reading), now)
            changed = counts.update(reading, now)
            graphs = self._graphs.latest(reading, counts.dags.keys())
        described = {id_: (dag, graphs.get(id_, Graph()).labels) for id_, dag in counts.dags.items()}
        counted = {
            dag_id: each
            for dag_id, (dag, labels) in described.items()
            if dag_id in changed or (dag, labels) != self._described.get(dag_id)
            if (each := counts.dag_counts(dag_id, labels))
        }
        with self._lease.writing() as db:
            stored = state_counts.revisions(db)
            state_counts.save(db, counted, stored)
            state_counts.remove(db, stored.keys() - described.keys())
        self._counts, self._described = counts, described
        return bool(counts.dirty)
