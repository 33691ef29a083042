"""Works out each DAG's last and next scheduled run, from its timetable and Airflow's tables."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_windsock.alerts.conditions.facts import Run, Schedule
from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import LONG_AGO
from airflow_windsock.host import timetables
from airflow_windsock.host.db import asset_gates, runs
from airflow_windsock.host.db.graphs import Graph
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import dag, dag_run
from airflow_windsock.host.timetables import TimetableRun

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What Airflow's `dag` table says about a DAG's next run."""

    due_at: datetime | None  # Airflow 2 blanks it while the DAG is at `max_active_runs`
    logical_date: datetime | None
    max_active_runs: int | None
    draining: bool = False  # it finishes its runs, and is given no more
    asset_gated: bool = False  # a run that is due is made only once its assets have been updated


def plans(reading: Reading) -> dict[str, Plan]:
    query = sa.select(
        dag.c.dag_id,
        dag.c.next_dagrun_create_after,
        dag.c.next_dagrun,
        dag.c.max_active_runs,
        reading.schema.dag_is_draining.label("draining"),
        reading.schema.dag_is_gated.label("gated"),
    )
    return {dag_id: Plan(*plan) for dag_id, *plan in reading.rows(query)}


class Schedules:
    """Computes schedules. A timetable that raises is logged once, and Airflow's `Plan` replaces it."""

    def __init__(self) -> None:
        self._faulty: set[str] = set()

    def read(
        self,
        reading: Reading,
        graphs: Mapping[str, Graph],
        plans: Mapping[str, Plan],
        since: Mapping[str, datetime],
    ) -> dict[str, Schedule]:
        """Return the schedules of the DAGs in `since`, which gives the time from which each expects runs."""

        def having(quality: Any) -> set[str]:
            return {id_ for id_ in since if self._ask(id_, graphs, quality)}

        on_assets, partitioned = having(timetables.waits_for_assets), having(timetables.is_partitioned)
        untimed = having(lambda timetable: not timetables.is_periodic(timetable))
        timed = {id_ for id_ in since.keys() - untimed if plans[id_].due_at or plans[id_].logical_date}
        last = _last_dated(reading, timed - partitioned)
        last |= _last_made(reading, timed & partitioned | on_assets)

        def following(dag_id: str, expected: TimetableRun) -> TimetableRun | None:
            if found := self._ask(dag_id, graphs, lambda _: [_next(graphs[dag_id], expected, since[dag_id])]):
                return found[0]  # type: ignore[no-any-return]
            planned = plans[dag_id].due_at
            return TimetableRun(planned, None, None) if planned and planned > since[dag_id] else None

        coming = {id_: following(id_, last[id_]) for id_ in timed & last.keys()}
        # Airflow skips a scheduled run whose logical date a manual run has taken.
        while taken := _taken(reading, {id_: run for id_, run in coming.items() if run}, plans):
            last |= taken
            coming |= {id_: following(id_, run) for id_, run in taken.items()}
        ready_at = asset_gates.ready_times(reading, {id_ for id_ in timed if plans[id_].asset_gated})
        return {
            id_: Schedule(
                last_due_at=self.due_at(reading, id_, graphs, last[id_]) if id_ in last else None,
                next_due_at=expected.due_at if (expected := coming.get(id_)) else None,
                on_assets=id_ in on_assets,
                assets_ready_at=ready_at.get(id_, LONG_AGO),
                max_active_runs=plans[id_].max_active_runs,
            )
            for id_ in timed | on_assets
        }

    def dated(self, reading: Reading, graphs: Mapping[str, Graph], run: Run) -> Run:
        """Return the run with the time at which its timetable had it due."""
        if run.run_type != "scheduled":
            return run
        expected = TimetableRun(run.due_at, run.run_at, run.due_at)
        return replace(run, due_at=self.due_at(reading, run.dag_id, graphs, expected))

    def following(
        self, dag_id: str, graphs: Mapping[str, Graph], last: TimetableRun, since: datetime
    ) -> TimetableRun | None:
        """Return the first run after `last` and `since`, or None if the timetable gives none or raises."""
        if not self._ask(dag_id, graphs, timetables.is_periodic):
            return None
        found: TimetableRun | None = self._ask(dag_id, graphs, lambda _: _next(graphs[dag_id], last, since))
        return found

    def due_at(
        self, reading: Reading, dag_id: str, graphs: Mapping[str, Graph], expected: TimetableRun
    ) -> datetime:
        """Return when the run was due. Airflow 2 keeps only its interval, which may end well before that."""
        if reading.schema.is_airflow_3 or self._ask(dag_id, graphs, timetables.is_airflows_own):
            return expected.due_at
        first = partial(timetables.next_timetable_run, last=None, earliest=expected.start, latest=None)
        own = self._ask(dag_id, graphs, first)
        return own.due_at if own and own.start == expected.start else expected.due_at

    def _ask(self, dag_id: str, graphs: Mapping[str, Graph], question: Any) -> Any:
        """Call `question` with the DAG's timetable. Return None if there is none, or if that raises."""
        timetable = graphs[dag_id].timetable if dag_id in graphs else None
        try:
            return question(timetable) if timetable else None
        except (Exception, SystemExit) as error:
            if dag_id not in self._faulty:
                self._faulty.add(dag_id)
                log.warning("The timetable of DAG %r failed: %s", dag_id, safe_errors.describe(error))
            return None


def _next(graph: Graph, last: TimetableRun, since: datetime) -> TimetableRun | None:
    assert graph.timetable
    since = max(since, last.due_at, graph.starts_at or since)
    run = timetables.next_timetable_run(graph.timetable, last, graph.starts_at, graph.ends_at)
    if run and run.due_at <= since:
        run = timetables.next_timetable_run(graph.timetable, None, since, graph.ends_at)
    if run and run.end and run.due_at == since:  # a timetable without intervals starts at that very time
        run = timetables.next_timetable_run(graph.timetable, run, since, graph.ends_at)
    return run if run and run.due_at > since and (run.start is None or run.start != last.start) else None


def _started(run: Any) -> Any:
    return sa.or_(run.state != "queued", run.clear_number > 0)


def _last_dated(reading: Reading, dag_ids: Collection[str]) -> dict[str, TimetableRun]:
    """Return each DAG's last started run by logical date, with one index look-up for each DAG."""
    run = dag_run.alias().c
    date = run[reading.schema.logical_date.name]
    latest = (
        sa.select(run.id)
        .where(run.dag_id == dag.c.dag_id, date.is_not(None), _started(run))
        .where(run.run_type.in_(("scheduled", "backfill")))
        .order_by(date.desc())
        .limit(1)
    )
    query = sa.select(latest.scalar_subquery()).select_from(dag)
    ids = [id_ for [id_] in reading.rows_among(query, dag.c.dag_id, dag_ids) if id_]
    return _timetable_runs(reading, ids)


def _last_made(reading: Reading, dag_ids: Collection[str]) -> dict[str, TimetableRun]:
    """Return each DAG's last started run by id, for runs that have no logical date."""
    run = dag_run.c
    automatic = run.run_type.in_(("scheduled", "asset_triggered", "dataset_triggered"))
    found = runs.latest(reading, dag_ids, 1, automatic, _started(run))
    return _timetable_runs(reading, [row.id for [row] in found.values()])


def timetable_columns(reading: Reading) -> list[Any]:
    """Return the expressions on `dag_run` for the fields of a `TimetableRun`."""
    run, schema = dag_run.c, reading.schema
    end = sa.func.coalesce(run.data_interval_end, schema.logical_date)
    due_at = run.run_after if schema.is_airflow_3 else end
    if schema.is_airflow_3:  # where a backfill's run is due when the backfill was asked for
        due_at = sa.case((run.run_type == "backfill", sa.func.coalesce(end, due_at)), else_=due_at)
    partition = (run.partition_date, run.partition_key) if schema.has_partitions else ()
    start = sa.func.coalesce(run.data_interval_start, schema.logical_date)
    return [due_at.label("due_at"), start, end, *partition]


def _timetable_runs(reading: Reading, ids: Collection[int]) -> dict[str, TimetableRun]:
    run = dag_run.c
    query = sa.select(run.dag_id, *timetable_columns(reading))
    return {dag_id: TimetableRun(*times) for dag_id, *times in reading.rows_among(query, run.id, ids)}


def _taken(
    reading: Reading, coming: Mapping[str, TimetableRun], plans: Mapping[str, Plan]
) -> dict[str, TimetableRun]:
    passed = {
        (dag_id, expected.start)
        for dag_id, expected in coming.items()
        if expected.start and (planned := plans[dag_id].logical_date) and planned > expected.start
    }
    run = dag_run.c
    query = sa.select(run.dag_id).where(run.run_type.not_in(("scheduled", "backfill")))
    key = (run.dag_id, reading.schema.logical_date)
    return {id_: coming[id_] for [id_] in reading.rows_matching(query, key, passed)}
