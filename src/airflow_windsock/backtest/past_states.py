"""These functions rebuild the past states of schedules, pauses, assets and components from Airflow's tables.

Each yields one list of states for each subject, oldest first.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import zip_longest

from airflow_windsock.alerts.conditions.facts import Run, Schedule
from airflow_windsock.alerts.conditions.violations import may_match
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.backtest.past_waits import PastState
from airflow_windsock.base.clock import LONG_AGO, NEVER
from airflow_windsock.host.db import airflow_health, catalog, past_runs
from airflow_windsock.host.db.graphs import Graph, Graphs
from airflow_windsock.host.db.metadata import Metadata, Reading
from airflow_windsock.host.db.past_runs import RunStart
from airflow_windsock.host.db.schedules import Schedules, plans
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Label

_SHORTEST_PAUSE = timedelta(seconds=1)  # for one whose end left no trace


@dataclass(frozen=True)
class PastStates:
    """The states that rules of one kind need for a period. No transaction is open while a list is used."""

    metadata: Metadata
    graphs: Graphs
    rules: Sequence[Rule]
    since: datetime
    until: datetime

    def of_assets(self) -> Iterator[list[PastState]]:
        with self.metadata.read() as reading:
            assets = airflow_health.assets(reading)
            dags = catalog.by_id(reading, {id_ for asset in assets.values() for id_ in asset.producers})
        for name, asset in assets.items():
            if self._is_watched("asset", name):
                with self.metadata.read() as reading:
                    updates = airflow_health.asset_updates(reading, name, self.since, self.until)
                yield [
                    PastState(
                        now=at or LONG_AGO,
                        waits_since=at or asset.created_at,
                        dags=dags,
                        assets={name: replace(asset, updated_at=at)},
                    )
                    for at in (None, *updates)
                ]

    def of_components(self) -> Iterator[list[PastState]]:
        with self.metadata.read() as reading:
            essential = airflow_health.essential_components(reading)
            lifetimes = airflow_health.lifetimes(reading)
        for name, of_processes in lifetimes.items():
            states, beat = [], LONG_AGO
            for process, following in zip_longest(of_processes, of_processes[1:]):
                if process.first > beat:
                    states.append(PastState(now=process.first, heartbeats={name: process.first}))
                beat = max(beat, process.last)
                if following is None or following.first > beat:
                    states.append(PastState(now=beat, waits_since=beat, heartbeats={name: beat}))
            if name in essential or beat > self.since - airflow_health.RETIRED:
                yield states

    def of_pauses(self) -> Iterator[list[PastState]]:
        with self.metadata.read() as reading:
            allowed, entries = airflow_health.allowed_failures(reading), airflow_health.pause_entries(reading)
            dags = catalog.by_id(reading, self._watched_dags(reading) & allowed.keys() & entries.keys())
        for dag_id, dag in dags.items():
            paused, resumed = ({dag_id: replace(dag, paused=each)} for each in (True, False))
            for entry, following in zip_longest(entries[dag_id], entries[dag_id][1:]):
                if entry.is_automatic:
                    with self.metadata.read() as reading:  # a paused DAG starts no run
                        started_at = past_runs.first_start_after(reading, dag_id, entry.at)
                    unlogged = NEVER if dag.paused else entry.at + _SHORTEST_PAUSE
                    end = min(filter(None, (following and following.at, started_at)), default=unlogged)
                    limit = {dag_id: allowed[dag_id]}
                    yield [
                        PastState(now=entry.at, waits_since=entry.at, dags=paused, auto_paused=limit),
                        PastState(now=end, dags=resumed),
                    ]

    def of_schedules(self) -> Iterator[list[PastState]]:
        schedules = Schedules()
        with self.metadata.read() as reading:
            planned, entries = plans(reading), airflow_health.pause_entries(reading)
            # History does not say when the assets of a run that also waits for those were ready.
            dag_ids = [id_ for id_ in self._watched_dags(reading) if not planned[id_].asset_gated]
            dags, graphs = catalog.by_id(reading, dag_ids), self.graphs.latest(reading, dag_ids)
            appeared_at = past_runs.first_made(reading)
        for dag_id, dag in sorted(dags.items()):
            with self.metadata.read() as reading:
                history = _RunHistory(
                    reading,
                    schedules,
                    graphs,
                    dag,
                    past_runs.starts(reading, dag_id, self.since),
                    [appeared_at.get(dag_id, LONG_AGO), *(entry.at for entry in entries.get(dag_id, ()))],
                )
                plan = planned[dag_id]
                states = history.states(plan.max_active_runs, goes_on=not (dag.paused or plan.draining))
            yield states

    def _watched_dags(self, reading: Reading) -> set[str]:
        present = (each.dag_id for each in catalog.listings(reading) if each.active or each.broken)
        return {dag_id for dag_id in present if self._is_watched("dag_id", dag_id)}

    def _is_watched(self, label: Label, value: str) -> bool:
        return any(may_match(rule, label, value) for rule in self.rules)


@dataclass(frozen=True)
class _RunHistory:
    """One DAG's runs, from which its `Schedule` after each start follows."""

    reading: Reading
    schedules: Schedules
    graphs: Mapping[str, Graph]
    dag: Dag
    starts: Sequence[RunStart]
    restarts: Sequence[datetime]  # when it appeared, and when it was paused or resumed

    def states(self, max_active_runs: int | None, *, goes_on: bool) -> list[PastState]:
        """Returns a state for each scheduled run. `goes_on` says that more are expected after the last."""
        dag_id = self.dag.dag_id
        dags = {dag_id: replace(self.dag, paused=False)}
        to_start = deque(sorted(map(self._as_run, self.starts), key=lambda run: run.started_at or NEVER))
        runs: list[Run] = []  # that are going at some time in a state
        scheduled = sorted((each for each in self.starts if each.is_scheduled), key=self._due_at)
        taken = {each.place.start for each in self.starts if not each.is_scheduled} - {None}
        states, now, keeps_timetable = [], LONG_AGO, False
        for last, following in zip_longest(scheduled, scheduled[1:]):
            if (now := max(now, self._started_at(last))) == NEVER:
                break
            end = self._started_at(following) if following else NEVER
            runs = [run for run in runs if (run.ended_at or NEVER) > now]
            while to_start and (to_start[0].started_at or NEVER) < end:
                runs.append(to_start.popleft())
            resumed_at = max((at for at in self.restarts if at <= end), default=LONG_AGO)
            expected = self.schedules.following(dag_id, self.graphs, last.place, resumed_at)
            while expected and expected.start in taken:  # Airflow skips a date that another run has
                expected = self.schedules.following(dag_id, self.graphs, expected, resumed_at)
            # Today's timetable may be newer than these runs, so it counts once they have kept to it.
            keeps_timetable |= bool(expected and following and expected.due_at == self._due_at(following))
            dues = [self._due_at(following)] if following else []
            dues += [expected.due_at] if expected and (keeps_timetable or not following) else []
            due = min((at for at in dues if at > resumed_at and (end < NEVER or goes_on)), default=None)
            schedule = Schedule(
                last_due_at=self._due_at(last), next_due_at=due, max_active_runs=max_active_runs
            )
            states.append(PastState(now=now, waits_since=due, dags=dags, runs=runs, schedule=schedule))
        return states

    def _due_at(self, run: RunStart) -> datetime:
        return self.schedules.due_at(self.reading, self.dag.dag_id, self.graphs, run.place)

    def _started_at(self, run: RunStart) -> datetime:
        return self._due_at(run) if run.was_cleared else run.started_at or NEVER

    def _as_run(self, run: RunStart) -> Run:
        due = run.place.due_at
        return Run(
            dag_id=self.dag.dag_id,
            run_id="",
            run_at=due,
            due_at=due,
            started_at=run.started_at,
            ended_at=run.ended_at,
        )
