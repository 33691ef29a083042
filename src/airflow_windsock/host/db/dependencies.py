"""Queries on the DAGs that a deadline depends on: their latest runs, their tasks, and their assets."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_windsock.alerts.conditions.facts import UNDER_WAY, WAITING, Run
from airflow_windsock.alerts.conditions.failed_runs import FAILED
from airflow_windsock.alerts.dependencies.graph import AssetRef, DagLinks, DependencyGraph
from airflow_windsock.alerts.dependencies.state import DagState, RunState, TaskState
from airflow_windsock.host.db import live_state, runs, tables, workload
from airflow_windsock.host.db.live_state import RunIds
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import AirflowDateTime, dag_run

LATEST_RUNS = 2  # of each DAG, beside its open ones: a sensor needs its own previous run
MEDIANS_AT_ONCE = 25  # DAGs; notifications wait for a poll, and each DAG takes twenty runs' rows
ALIASES_LAST = timedelta(minutes=1)

# Of a mapped task's instances, the one whose state comes first here stands for all.
_WORST_FIRST = (
    "failed",
    "upstream_failed",
    "up_for_retry",
    *UNDER_WAY,
    *WAITING,
    "restarting",
    None,
    "success",
)
_RANKS = {state: rank for rank, state in enumerate(_WORST_FIRST)}

_dataset_alias = sa.table("dataset_alias", sa.column("id"), sa.column("name"))
_dataset_alias_dataset = sa.table("dataset_alias_dataset", sa.column("alias_id"), sa.column("dataset_id"))
_dataset_queue = sa.table("dataset_dag_run_queue", sa.column("target_dag_id"), sa.column("dataset_id"))


class DependencyReader:
    """Reads how DAGs and their runs stand, and keeps what seldom changes from one poll to the next."""

    def __init__(self) -> None:
        self._graph = DependencyGraph({})
        self._aliases: dict[str, set[AssetRef]] = {}
        self._aliases_read_at: datetime | None = None
        self._latest = _LatestRuns()
        self._succeeded: dict[str, dict[Run, RunState]] = {}  # by DAG; their tasks need no second reading
        self._usual: dict[str, tuple[object, dict[str, timedelta]]] = {}  # by DAG, with what they depend on

    def graph(self, reading: Reading, links: Mapping[str, DagLinks], now: datetime) -> DependencyGraph:
        aliases = self._aliases
        if self._aliases_read_at is None or abs(now - self._aliases_read_at) >= ALIASES_LAST:
            aliases, self._aliases_read_at = _aliases(reading), now
        if aliases != self._aliases or links != self._graph.links:
            self._aliases, self._graph = aliases, DependencyGraph(links, aliases)
        return self._graph

    def latest_runs(self, reading: Reading, dag_ids: set[str]) -> list[Run]:
        return self._latest.read(reading, dag_ids)

    def states(
        self, reading: Reading, of_dags: Mapping[str, Sequence[Run]], *, rationed: bool
    ) -> dict[str, DagState]:
        """Return what the tables hold of each DAG, given its runs in the order in which they were due."""
        run_states, usual = self._run_states(reading, of_dags), self._medians(reading, of_dags, rationed)
        updated = self._updated_assets(reading, {id_ for id_ in of_dags if self._graph.links[id_].assets})
        return {
            id_: DagState(runs=run_states[id_], updated_assets=updated[id_], usual=usual[id_])
            for id_ in of_dags
        }

    def _run_states(
        self, reading: Reading, of_dags: Mapping[str, Sequence[Run]]
    ) -> dict[str, list[RunState]]:
        unread = [
            run for id_, own in of_dags.items() for run in own if run not in self._succeeded.get(id_, ())
        ]
        tasks = _tasks(reading, {(run.dag_id, run.run_id) for run in unread})
        found = {}
        for dag_id, own in of_dags.items():
            kept = self._succeeded.get(dag_id, {})
            states = {run: kept.get(run) or _run_state(run, tasks[dag_id, run.run_id]) for run in own}
            self._succeeded[dag_id] = {run: it for run, it in states.items() if run in kept or _is_final(it)}
            found[dag_id] = list(states.values())
        return found

    def _medians(
        self, reading: Reading, of_dags: Mapping[str, Sequence[Run]], rationed: bool
    ) -> dict[str, dict[str, timedelta]]:
        """Return usual durations, which are read again only when a run has succeeded or the tasks differ."""
        links = self._graph.links
        inputs = {
            id_: (links[id_].upstream, [run for run in own if run.state == "success"][-1:])
            for id_, own in of_dags.items()
        }
        new = [id_ for id_ in of_dags if id_ not in self._usual]
        outdated = [id_ for id_, (was, _) in self._usual.items() if inputs.get(id_, was) != was]
        changed = [*new, *outdated][: MEDIANS_AT_ONCE if rationed else max(MEDIANS_AT_ONCE, len(new))]
        subjects = [(id_, task_id) for id_ in changed for task_id in ("", *links[id_].upstream)]
        medians = live_state.medians(reading, subjects) if subjects else {}
        for id_ in changed:
            self._usual.pop(id_, None)  # to the end, so that each outdated DAG gets its turn
            self._usual[id_] = (inputs[id_], {})
        for (dag_id, task_id), median in medians.items():
            self._usual[dag_id][1][task_id] = median
        return {id_: self._usual[id_][1] if id_ in self._usual else {} for id_ in of_dags}

    def _updated_assets(self, reading: Reading, dag_ids: Collection[str]) -> dict[str, set[AssetRef]]:
        """The assets in each DAG's queue, which Airflow empties when it makes a run."""
        asset, queue = tables.asset, tables.asset_dag_run_queue
        if reading.schema.is_airflow_3:
            names, same = (asset.c.name, asset.c.uri), queue.c.asset_id == asset.c.id
        else:
            asset, queue = tables.dataset, _dataset_queue
            names, same = (sa.null(), asset.c.uri), queue.c.dataset_id == asset.c.id
        query = sa.select(queue.c.target_dag_id, *names).select_from(queue.join(asset, same)).distinct()
        found: dict[str, set[AssetRef]] = defaultdict(set)
        for among in reading.among(queue.c.target_dag_id, dag_ids):
            for dag_id, name, uri in reading.rows(query.where(among)):
                found[dag_id].update(_references(name, uri))
        for assets in found.values():
            assets |= {AssetRef("alias", alias) for alias, its in self._aliases.items() if its & assets}
        return found


class _LatestRuns:
    """The latest runs of each DAG. Its history is searched once, and after that only the newest rows."""

    def __init__(self) -> None:
        self._run_ids: dict[str, dict[int, str]] = {}  # by DAG, and by the id of their row
        self._newest = 0

    def read(self, reading: Reading, dag_ids: set[str]) -> list[Run]:
        run = dag_run.c
        counts = run.run_type != "backfill"
        newest = reading.values(sa.select(sa.func.max(run.id)))[0] or 0
        known = self._run_ids if 0 <= newest - self._newest <= runs.RECENT_IDS else {}
        recent = sa.select(run.id, run.dag_id, run.run_id)
        recent = recent.where(run.id > self._newest - runs.REORDERED_IDS, counts)
        for id_, dag_id, run_id in reading.rows(recent) if known else ():
            if dag_id in known:
                known[dag_id] = dict(sorted({**known[dag_id], id_: run_id}.items())[-LATEST_RUNS:])
        new = dag_ids - known.keys()
        searched = runs.latest(reading, new, LATEST_RUNS, counts)
        known |= {dag_id: {row.id: row.run_id for row in searched.get(dag_id, ())} for dag_id in new}
        keys = {(dag_id, run_id) for dag_id in dag_ids for run_id in known[dag_id].values()}
        found = live_state.named_runs(reading, keys)
        for dag_id, _ in keys - {(each.dag_id, each.run_id) for each in found}:
            known.pop(dag_id, None)  # a run was deleted, so its history is searched again
        self._run_ids, self._newest = known, newest
        return found


def _run_state(run: Run, tasks: Mapping[str, TaskState]) -> RunState:
    return RunState(
        dag_id=run.dag_id,
        run_id=run.run_id,
        state=run.state,
        run_at=run.run_at,
        due_at=run.due_at,
        ended_at=run.ended_at,
        tasks=tasks,
    )


def _is_final(run: RunState) -> bool:
    """A run can succeed though a task of it has failed, and marking that task need not change the run."""
    return run.state == "success" and not any(task.state in FAILED for task in run.tasks.values())


def _tasks(reading: Reading, keys: Collection[RunIds]) -> dict[RunIds, dict[str, TaskState]]:
    layout, task = reading.layout, reading.layout.task_instance.c
    scheduled_at = task.scheduled_dttm if reading.schema.is_airflow_3 else task.updated_at
    since = sa.case(
        (task.state == "scheduled", scheduled_at),
        (task.state == "queued", task.queued_dttm),
        (task.state.in_(UNDER_WAY), task.start_date),
        (task.state.in_(("success", "failed", "up_for_retry")), task.end_date),
    )
    group = (task.dag_id, task.run_id, task.task_id, task.state, task.pool)
    query = (
        sa.select(*group, *(pick(since, type_=AirflowDateTime()) for pick in (sa.func.min, sa.func.max)))
        .add_columns(sa.func.max(task.duration))
        .where(layout.is_current)
        .group_by(*group)
    )
    conditions = reading.matching((task.dag_id, task.run_id), keys)
    rows = [row for its in conditions for row in reading.rows(query.where(its))]
    full = _full_pools(reading) if any(row.state == "scheduled" for row in rows) else set()
    found: dict[RunIds, dict[str, TaskState]] = defaultdict(dict)
    for dag_id, run_id, task_id, state, pool, first, last, seconds in sorted(rows, key=_rank):
        if state == "success":
            each = TaskState(state, last, took=timedelta(seconds=seconds or 0))
        else:
            each = TaskState(state, first, pool if state == "scheduled" and pool in full else None)
        found[dag_id, run_id].setdefault(task_id, each)
    return found


def _rank(row: Any) -> int:
    return _RANKS.get(row.state, len(_RANKS))


def _full_pools(reading: Reading) -> set[str]:
    pools, taken = workload.capacities(reading), Counter[str]()
    for load in workload.loads(reading):
        if load.pool in pools and load.state in pools[load.pool].taken_by:
            taken[load.pool] += load.slots
    return {name for name, pool in pools.items() if pool.slots is not None and taken[name] >= pool.slots}


def _aliases(reading: Reading) -> dict[str, set[AssetRef]]:
    """The assets that tasks have updated through each alias."""
    if reading.schema.is_airflow_3:
        alias, link, asset = tables.asset_alias, tables.asset_alias_asset, tables.asset
        name, same = asset.c.name, link.c.asset_id == asset.c.id
    else:
        alias, link, asset = _dataset_alias, _dataset_alias_dataset, tables.dataset
        name, same = sa.null(), link.c.dataset_id == asset.c.id
    joined = alias.join(link, link.c.alias_id == alias.c.id).join(asset, same)
    found: dict[str, set[AssetRef]] = {}
    for alias_name, *names in reading.rows(sa.select(alias.c.name, name, asset.c.uri).select_from(joined)):
        found.setdefault(alias_name, set()).update(_references(*names))
    return found


def _references(name: str | None, uri: str) -> Iterator[AssetRef]:
    yield AssetRef("uri", uri)
    if name:
        yield AssetRef("name", name)
