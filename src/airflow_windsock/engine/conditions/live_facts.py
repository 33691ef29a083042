"""`LiveFacts` reads the facts for conditions from Airflow's database, on demand and once in each poll."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any

from airflow_windsock.alerts.conditions.facts import (
    UNDER_WAY,
    WAITING,
    Asset,
    BrokenFile,
    DagFile,
    Duty,
    DutyHeartbeat,
    Run,
    Schedule,
    Task,
)
from airflow_windsock.alerts.conditions.failed_runs import Errors, FailedRuns
from airflow_windsock.alerts.conditions.first_seen import FirstSeen, PollingUptime
from airflow_windsock.alerts.conditions.kinds import DEADLINES
from airflow_windsock.alerts.dependencies.forecast import Forecaster
from airflow_windsock.alerts.dependencies.graph import DependencyGraph
from airflow_windsock.alerts.dependencies.state import DagState
from airflow_windsock.base.clock import LONG_AGO
from airflow_windsock.engine.conditions.context import with_context
from airflow_windsock.engine.conditions.import_errors import ImportErrorTexts
from airflow_windsock.engine.conditions.schedule_cache import ScheduleCache, ScheduleInputs
from airflow_windsock.host import settings
from airflow_windsock.host.db import airflow_health, catalog, job_duties, live_state, runs
from airflow_windsock.host.db.dependencies import DependencyReader
from airflow_windsock.host.db.graphs import Graph, Graphs
from airflow_windsock.host.db.metadata import Metadata, Reading
from airflow_windsock.host.db.records import TaskKey
from airflow_windsock.host.db.schedules import Plan, Schedules, plans
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event
from airflow_windsock.reconciler.dag_list import DagList

MEDIANS_LAST = timedelta(minutes=10)
SLOWEST_COMMIT = timedelta(minutes=1)
OPEN_RUNS = 16  # of each DAG in a forecast, the oldest; Airflow's default for `max_active_runs`
_NO_GRAPH = Graph()


@dataclass(frozen=True, kw_only=True)
class Poll:
    """The engine's own inputs to one poll of Airflow."""

    uptime: PollingUptime
    first_seen: FirstSeen
    installed_at: datetime
    occurrences: Sequence[Event]  # the events that began the open ones
    error_text: bool = True
    failures: Errors = field(default_factory=dict)  # those that deadline rules may need


@dataclass
class FactsCache:
    """The source of `LiveFacts`. It keeps what is costly to read from one poll to the next."""

    metadata: Metadata
    base_url: Callable[[], str] = settings.base_url
    graphs: Graphs = field(default_factory=Graphs)
    schedules: Schedules = field(default_factory=Schedules)
    schedule_cache: ScheduleCache = field(default_factory=ScheduleCache)
    dependencies: DependencyReader = field(default_factory=DependencyReader)
    medians: dict[tuple[str, str], tuple[datetime, timedelta | None]] = field(default_factory=dict)
    reached: dict[str, datetime] = field(default_factory=dict)  # when each DAG's latest started run was due
    import_errors: ImportErrorTexts = field(default_factory=ImportErrorTexts)

    def __post_init__(self) -> None:
        self.dag_list = DagList(self.graphs)

    @contextmanager
    def read_facts(self, poll: Poll) -> Iterator["LiveFacts"]:
        with self.metadata.read() as reading:
            yield LiveFacts(self, reading, poll)


class LiveFacts:
    """The `Facts` of one poll, read on one connection."""

    def __init__(self, facts_cache: FactsCache, reading: Reading, poll: Poll) -> None:
        self.now, self.polling_since = poll.uptime.polled_at, poll.uptime.polling_since
        self.first_seen = poll.first_seen
        self._cache = facts_cache
        self._reading = reading
        self._poll = poll
        self._schedules: dict[str, Schedule | None] = {}
        self._latest_runs: dict[str, list[Run]] = {}
        self._runs_since: dict[str, tuple[datetime, Sequence[Run]]] = {}
        self._dag_states: dict[str, DagState] = {}
        self._is_history_rationed = False

    @property
    def occurrences(self) -> Sequence[Event]:
        return self._poll.occurrences

    def narrow(self, occurrences: Sequence[Event], unread: Collection[live_state.RunIds]) -> None:
        """Limits the poll to these occurrences and skips the `unread` runs. Call it before evaluating."""
        failures = {
            dag_id: {run_id: errors for run_id, errors in of_dag.items() if (dag_id, run_id) not in unread}
            for dag_id, of_dag in self._poll.failures.items()
        }
        self._poll = replace(self._poll, occurrences=occurrences, failures=failures)

    def ration_history(self) -> None:
        """Lets the rest of the poll do without some usual durations, which later polls then read."""
        self._is_history_rationed = True

    def apart(self) -> AbstractContextManager[Any]:
        """Opens a savepoint on PostgreSQL, where a failed query would fail all that follow it."""
        is_postgresql = self._reading.dialect == "postgresql"
        return self._reading.connection.begin_nested() if is_postgresql else nullcontext()

    # DAGs and their schedules

    @cached_property
    def dags(self) -> Mapping[str, Dag]:
        # Airflow's row for a DAG that left a file long ago still names that file.
        departed = self._broken and self._broken - {each.dag_id for each in self._files_of_dags}
        listed = self._cache.dag_list.dags(self._reading, self._listings, self.now)
        return {dag.dag_id: dag for dag in listed if dag.dag_id not in departed}

    @cached_property
    def resumed_at(self) -> Mapping[str, datetime]:
        at = LONG_AGO if self.first_seen.is_new("unpaused") else self.now
        return self._scheduled_since("unpaused", self._unpaused, lambda _: at)

    def slas(self, dag_id: str) -> Mapping[str, timedelta]:
        return self._graphs.get(dag_id, _NO_GRAPH).slas

    def schedules(self, dag_ids: Collection[str]) -> Mapping[str, Schedule]:
        due_from = self._due_from
        if new := {id_: due_from[id_] for id_ in dag_ids if id_ in due_from and id_ not in self._schedules}:
            inputs = {
                id_: ScheduleInputs(self._graphs.get(id_), self._plans[id_], at) for id_, at in new.items()
            }
            found = self._cache.schedule_cache.schedules(inputs, self.now, self._read_schedules)
            for id_, each in found.items():
                if each.last_due_at and new[id_] < each.last_due_at <= self.now:
                    self._cache.reached[id_] = each.last_due_at
            self._schedules |= dict.fromkeys(new)
            self._schedules |= found
            self._schedules |= {id_: replace(found[id_], broken=True) for id_ in self._broken & found.keys()}
        return {id_: schedule for id_ in dag_ids if (schedule := self._schedules.get(id_))}

    def _read_schedules(self, since: Mapping[str, datetime]) -> dict[str, Schedule]:
        return self._cache.schedules.read(self._reading, self._graphs, self._plans, since)

    @cached_property
    def _due_from(self) -> Mapping[str, datetime]:
        """Since when each DAG's runs count as due: after any pause, drain, old timetable or deleted run."""

        def if_new(dag_id: str) -> datetime:
            # At the first poll, only Airflow knows which DAGs are behind.
            is_behind = (self._plans[dag_id].due_at or LONG_AGO) <= self.now
            return LONG_AGO if is_behind and self.first_seen.is_new("timetables") else self.now

        taking_runs = [id_ for id_ in self._unpaused if not self._plans[id_].draining]
        since = self._scheduled_since("timetables", taking_runs, if_new)
        return {id_: max(at, self._cache.reached.get(id_, at)) for id_, at in since.items()}

    @cached_property
    def _unpaused(self) -> Sequence[str]:
        return [id_ for id_, dag in self.dags.items() if not dag.paused]

    def _scheduled_since(
        self, topic: str, dag_ids: Collection[str], if_new: Callable[[str], datetime]
    ) -> dict[str, datetime]:
        """Returns since when each DAG has been listed under this topic with its current timetable."""
        keys = {
            id_: f"{id_} {zlib.crc32(str(self._graphs.get(id_, _NO_GRAPH).timetable).encode())}"
            for id_ in dag_ids
        }
        since = self.first_seen.see(topic, {key: if_new(id_) for id_, key in keys.items()})
        return {id_: since[key] for id_, key in keys.items()}

    @cached_property
    def _graphs(self) -> Mapping[str, Graph]:
        return self._cache.graphs.last_read(self.dags.keys())  # listing the DAGs has read them

    @cached_property
    def _plans(self) -> Mapping[str, Plan]:
        return plans(self._reading)

    @cached_property
    def _listings(self) -> list[catalog.Listing]:
        return catalog.listings(self._reading)

    @cached_property
    def _broken(self) -> set[str]:
        return {listing.dag_id for listing in self._listings if listing.broken}

    @cached_property
    def auto_paused(self) -> Mapping[str, int]:
        # Not every way to unpause is logged, so an old entry must not explain a new pause.
        earliest = self._poll.uptime.polled_before_at - SLOWEST_COMMIT
        at = LONG_AGO if self.first_seen.is_new("paused") else earliest
        since = self.first_seen.see("paused", {id_: at for id_, dag in self.dags.items() if dag.paused})
        pauses = airflow_health.automatic_pauses(self._reading, since.keys())
        return {id_: pause.allowed_failures for id_, pause in pauses.items() if pause.at >= since[id_]}

    # Runs and tasks

    @cached_property
    def open_runs(self) -> Sequence[Run]:
        return self._dated(live_state.open_runs(self._reading))

    @cached_property
    def failed_runs(self) -> FailedRuns:
        errors = self._poll.failures
        keys = [(dag_id, run_id) for dag_id, of_dag in errors.items() for run_id in of_dag]
        late = (self.run_of(each) for each in self._poll.occurrences if each.error_type in DEADLINES)
        failed = self._dated(live_state.named_runs(self._reading, keys))
        failed += [run for run in late if run and run.state in runs.ENDED]
        since = {run.dag_id: run.due_at for run in sorted(failed, key=lambda run: run.due_at, reverse=True)}
        found = _by_key(self._dated(live_state.runs_made_since(self._reading, since))) | _by_key(failed)
        # Not a method, which would make a cycle, and keep all that this poll has read in memory after it.
        return FailedRuns(errors, found.values(), partial(_unsuccessful_tasks, self._reading))

    def runs_since(self, dag_id: str, since: datetime) -> Sequence[Run]:
        known = self._runs_since.get(dag_id)
        if known is None or since < known[0]:
            known = self._runs_since[dag_id] = since, self._runs_made_since({dag_id: since}).get(dag_id, ())
        return known[1]

    def first_run_since(self, dag_id: str, since: datetime) -> Run | None:
        return _first_since(self._runs_made_since({dag_id: since}).get(dag_id, ()), since)

    @cached_property
    def waiting_tasks(self) -> Sequence[Task]:
        return live_state.tasks_in_states(self._reading, _by_key(self.open_runs), WAITING)

    @cached_property
    def tasks_under_way(self) -> Sequence[Task]:
        return live_state.tasks_in_states(self._reading, _by_key(self.open_runs), UNDER_WAY)

    def unfinished_tasks(self, runs: Collection[Run]) -> Sequence[Task]:
        return live_state.unfinished_tasks(self._reading, _by_key(runs))

    def medians(self, subjects: Collection[tuple[str, str]]) -> Mapping[tuple[str, str], timedelta]:
        known = {key: each for key, each in self._cache.medians.items() if self.now - each[0] < MEDIANS_LAST}
        new = set(subjects) - known.keys()
        found = live_state.medians(self._reading, new)
        known = self._cache.medians = known | {key: (self.now, found.get(key)) for key in new}
        return {key: median for key in subjects if (median := known[key][1]) is not None}

    def run_of(self, occurrence: Event) -> Run | None:
        if occurrence.run_id:
            return self._named_runs.get((occurrence.dag_id, occurrence.run_id))
        return _first_since(self._later_runs.get(occurrence.dag_id, ()), occurrence.run_at)

    def tasks_of(self, occurrence: Event) -> Sequence[Task]:
        run = self.run_of(occurrence)
        return self._named_tasks.get((run.dag_id, run.run_id, occurrence.task_id or ""), ()) if run else ()

    @cached_property
    def _named_runs(self) -> Mapping[live_state.RunIds, Run]:
        keys = {(each.dag_id, each.run_id) for each in self._poll.occurrences if each.run_id}
        return _by_key(self._dated(live_state.named_runs(self._reading, keys)))

    @cached_property
    def _later_runs(self) -> Mapping[str, list[Run]]:
        """The runs that were created since an occurrence expected one, by DAG."""
        expected = (each for each in self._poll.occurrences if each.run_type and not each.run_id)
        latest_first = sorted(expected, key=lambda each: each.run_at, reverse=True)
        return self._runs_made_since({each.dag_id: each.run_at for each in latest_first})

    def _runs_made_since(self, since: Mapping[str, datetime]) -> Mapping[str, list[Run]]:
        """Returns each DAG's runs since the time given, in order of due time and without backfills."""
        return _in_order_by_dag(self._dated(live_state.runs_made_since(self._reading, since)))

    @cached_property
    def _named_tasks(self) -> Mapping[TaskKey, list[Task]]:
        named = [
            (run, each.task_id)
            for each in self._poll.occurrences
            if each.task_id and (run := self.run_of(each))
        ]
        keys = {(run.dag_id, run.run_id, task_id) for run, task_id in named}
        tasks = defaultdict(list)
        for task in live_state.named_tasks(self._reading, _by_key([run for run, _ in named]), keys):
            tasks[task.run.dag_id, task.run.run_id, task.task_id].append(task)
        return tasks

    def _dated(self, runs: list[Run]) -> list[Run]:
        return [self._cache.schedules.dated(self._reading, self._graphs, run) for run in runs]

    # What DAGs wait for

    @cached_property
    def dependencies(self) -> DependencyGraph:
        links = {id_: graph.links for id_, graph in self._graphs.items()}
        return self._cache.dependencies.graph(self._reading, links, self.now)

    def latest_runs(self, dag_ids: Collection[str]) -> Mapping[str, Sequence[Run]]:
        if new := set(dag_ids) - self._latest_runs.keys():
            found = self._dated(self._cache.dependencies.latest_runs(self._reading, new))
            self._latest_runs |= {id_: [] for id_ in new}
            for run in sorted(found, key=lambda run: run.due_at):
                self._latest_runs[run.dag_id].append(run)
        return self._latest_runs

    def forecaster(self, dag_ids: Collection[str]) -> Forecaster:
        if unread := [id_ for id_ in dag_ids if id_ not in self._dag_states]:
            self._read_dag_states(self.dependencies.with_upstream(unread) - self._dag_states.keys())
        return self._forecaster

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self.dependencies, self._dag_states, self.now)

    def _read_dag_states(self, dag_ids: Collection[str]) -> None:
        latest, schedules = self.latest_runs(dag_ids), self.schedules(dag_ids)
        of_dags = {}
        for id_ in dag_ids:
            own = _by_key([*self._open_runs_by_dag.get(id_, ())[:OPEN_RUNS], *latest[id_]])
            of_dags[id_] = sorted(own.values(), key=lambda run: run.due_at)
        states = self._cache.dependencies.states(self._reading, of_dags, rationed=self._is_history_rationed)
        for id_, state in states.items():
            schedule = schedules.get(id_) or Schedule()
            self._dag_states[id_] = replace(
                state,
                next_due_at=schedule.next_due_at,
                max_active_runs=schedule.max_active_runs,
                paused=self.dags[id_].paused,
                broken=id_ in self._broken,
            )

    @cached_property
    def _open_runs_by_dag(self) -> Mapping[str, Sequence[Run]]:
        return _in_order_by_dag(self.open_runs)

    # Files, assets and components

    @cached_property
    def broken_files(self) -> Mapping[DagFile, BrokenFile]:
        failures = airflow_health.import_failures(self._reading)
        # Airflow dates an import error anew at each parse. Release 0.1.0 kept these times by name alone.
        by_name = self.first_seen.recall("import_errors")
        seen = {str(tuple(file)): by_name.get(file.name, self.now) for file in failures}
        since = self.first_seen.see("broken_files", seen)
        held = defaultdict(list)
        for each in self._files_of_dags if failures else ():
            held[each.file].append(each.dag_id)
        texts = {each.error for each in failures.values()}
        errors = self._cache.import_errors.storable(self._reading, texts, error_text=self._poll.error_text)
        return {
            file: BrokenFile(
                since=since[str(tuple(file))],
                error=errors[error],
                line=line,
                dag_ids=tuple(held[file]),
                team=team,
            )
            for file, (error, line, team) in failures.items()
        }

    @cached_property
    def parsed_files(self) -> Mapping[DagFile, datetime]:
        parsed = sorted(
            (each.parsed_at, each.file) for each in self._files_of_dags if each.active and each.parsed_at
        )
        return {file: at for at, file in parsed}

    @cached_property
    def _files_of_dags(self) -> list[airflow_health.FileOfDag]:
        return sorted(airflow_health.files_of_dags(self._reading))

    @cached_property
    def assets(self) -> Mapping[str, Asset]:
        return airflow_health.assets(self._reading)

    @cached_property
    def heartbeats(self) -> Mapping[str, datetime]:
        essential = airflow_health.essential_components(self._reading)
        cutoff = self._poll.installed_at - airflow_health.RETIRED
        beats = airflow_health.heartbeats(self._reading).items()
        return {component: at for component, at in beats if component in essential or at > cutoff}

    @cached_property
    def duties(self) -> Mapping[Duty, DutyHeartbeat]:
        cutoff = self._poll.installed_at - airflow_health.RETIRED
        beats = {
            duty: at
            for duty, at in job_duties.heartbeats(self._reading).items()
            if duty.bundle or at > cutoff
        }
        # After a whole component was down, each of its processes gets time to come back.
        down = {each.component for each in self.occurrences if each.team is None and not each.bundle}
        seen = {str(tuple(duty)): self.now for duty in beats if duty.component not in down}
        since = self.first_seen.see("duties", seen)
        return {duty: DutyHeartbeat(at, since.get(str(tuple(duty)), self.now)) for duty, at in beats.items()}

    # What a message adds

    def described(self, beginnings: Sequence[Event]) -> list[Event]:
        """Returns the events, each with its link and the last success of its task or DAG."""
        return with_context(self._reading, self._cache.base_url(), beginnings, self.now)


def _unsuccessful_tasks(reading: Reading, runs: Collection[Run]) -> Sequence[Task]:
    return live_state.unsuccessful_tasks(reading, _by_key(runs))


def _in_order_by_dag(runs: Collection[Run]) -> Mapping[str, list[Run]]:
    by_dag = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.due_at):
        if run.run_type != "backfill":
            by_dag[run.dag_id].append(run)
    return by_dag


def _first_since(runs: Sequence[Run], since: datetime) -> Run | None:
    return next((run for run in runs if run.due_at >= since), None)


def _by_key(runs: Collection[Run]) -> dict[live_state.RunIds, Run]:
    return {(run.dag_id, run.run_id): run for run in runs}
