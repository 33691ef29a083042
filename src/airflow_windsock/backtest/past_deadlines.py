"""This module implements `DeadlineBacktest`: it runs the live evaluator whenever its result can change."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from heapq import heappop, heappush
from itertools import count

from airflow_windsock.alerts.conditions.deadlines import deadline_of
from airflow_windsock.alerts.conditions.definition import DeadlineBacktest
from airflow_windsock.alerts.conditions.facts import FINISHED, Run, Schedule, Task
from airflow_windsock.alerts.conditions.failed_runs import FAILED, Errors, FailedRuns, short_error
from airflow_windsock.alerts.conditions.first_seen import FirstSeen, FirstSeenTimes
from airflow_windsock.alerts.conditions.kinds import KINDS, late
from airflow_windsock.alerts.conditions.occurrences import Occurrence, evaluate
from airflow_windsock.alerts.conditions.violations import may_match
from airflow_windsock.alerts.hours import Hours
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.backtest.past_slowness import PastRun, end_of, task_of
from airflow_windsock.base.clock import NEVER
from airflow_windsock.host.db.records import TryRow
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event

_Failures = dict[tuple[str, str], dict[str, tuple[datetime, str]]]  # by DAG and run, facts task


@dataclass(eq=False)
class _Series:
    """The successive runs of one DAG under one rule. Under a rule for tasks, each task has its own series."""

    rule: Rule
    dag: Dag
    appeared_at: datetime
    task_id: str | None
    on_assets: bool
    last_due_at: datetime  # of the latest scheduled run that is no longer in `runs`
    runs: list[PastRun] = field(default_factory=list)  # with the tries of that task alone
    occurrences: dict[str, Occurrence] = field(default_factory=dict)
    first_seen_times: FirstSeenTimes = field(default_factory=dict)
    # Failed runs that are late already. Only a success changes them, so other evaluations skip them.
    dormant_runs: list[PastRun] = field(default_factory=list)
    dormant_occurrences: dict[str, Occurrence] = field(default_factory=dict)


class PastDeadlines:
    """A simulation of deadline rules, which is fed past runs and failures and yields condition events."""

    def __init__(self, rules: Sequence[Rule], since: datetime, until: datetime) -> None:
        """Covers the time from `since` up to, but not including, `until`."""
        self._evaluators = {
            rule.name: backtest.evaluator
            for rule in rules
            if isinstance(backtest := KINDS[rule.when].backtest, DeadlineBacktest)
        }
        self._rules = [rule for rule in rules if rule.name in self._evaluators]
        self._now, self._until = since, until
        self._series: dict[str, dict[tuple[str, str | None], _Series]] = defaultdict(dict)
        self._on_assets: set[str] = set()
        self._failures: _Failures = defaultdict(dict)
        self._moments: list[tuple[datetime, int, _Series]] = []
        self._successes: set[tuple[datetime, _Series]] = set()
        self._arrival = count()

    def add_dag_on_assets(self, dag: Dag, appeared_at: datetime) -> None:
        """Adds a DAG that is scheduled on assets, which can be late without having any run."""
        self._on_assets.add(dag.dag_id)
        for rule in self._rules_for(dag.dag_id):
            for task_id in dag.task_ids if KINDS[rule.when].scope == "task" else [None]:
                self._start_series(rule, dag, appeared_at, task_id)

    def add_run(self, past: PastRun) -> None:
        """Adds a run. Call it before `up_to` passes the run's `run_at`."""
        tries: dict[str | None, list[TryRow]] = defaultdict(list)
        for row in past.tries:
            tries[row.task_id].append(row)
        for rule in self._rules_for(past.run.dag_id):
            for task_id in tries if KINDS[rule.when].scope == "task" else [None]:
                self._start_series(rule, past.dag, past.dag_appeared_at, task_id)
        for series in self._series[past.run.dag_id].values() if past.run.run_type != "backfill" else ():
            self._add_to(series, replace(past, tries=tries.get(series.task_id, [])))

    def add_failures(self, outcomes: Iterable[Event]) -> None:
        for event in outcomes:
            if event.state == "failed" and self._rules_for(event.dag_id):
                of_run = self._failures[event.dag_id, event.run_id]
                of_run[event.task_id or ""] = (event.at, short_error(event))
                for series in self._series[event.dag_id].values():
                    if event.task_id in (None, series.task_id):
                        self._schedule(event.at, series)

    def up_to(self, moment: datetime) -> Iterator[Event]:
        """Yields the events up to `moment` that no earlier call has yielded."""
        while self._moments and self._moments[0][0] <= moment:
            self._now, due = self._moments[0][0], {}
            while self._moments and self._moments[0][0] == self._now:
                due[heappop(self._moments)[-1]] = True
            for series in due:
                yield from self._evaluate(series)
        self._now = max(self._now, moment)

    def _rules_for(self, dag_id: str) -> list[Rule]:
        return [rule for rule in self._rules if may_match(rule, "dag_id", dag_id)]

    def _start_series(self, rule: Rule, dag: Dag, appeared_at: datetime, task_id: str | None) -> None:
        of_dag = self._series[dag.dag_id]
        if (rule.name, task_id) not in of_dag and (task_id is None or may_match(rule, "task_id", task_id)):
            on_assets = dag.dag_id in self._on_assets and rule.condition.by is not None
            series = _Series(rule, dag, appeared_at, task_id, on_assets, last_due_at=appeared_at)
            of_dag[rule.name, task_id] = series
            if on_assets:
                self._schedule(self._now, series)

    def _add_to(self, series: _Series, past: PastRun) -> None:
        series.runs.append(past)
        condition = series.rule.condition
        if condition.own_sla:
            condition = condition.with_limit(past.slas.get(series.task_id or "", timedelta(0)))
        deadline = deadline_of(condition, past.run, series.appeared_at)
        rows = [row for row in past.tries if row.current]
        ends = [end_of(row) if row.state in FINISHED else NEVER for row in rows]
        ended_at = min(max(ends, default=NEVER), past.ended_at)
        failed = any(row.state in FAILED for row in rows) if rows else past.run.state == "failed"
        moments = {ended_at, past.ended_at}
        if not failed:
            self._successes.add((max(ended_at, self._now), series))
        # A run on assets can be late for the deadline before its own.
        if failed or past.run.state == "failed" or ended_at > deadline or series.on_assets:
            failed_at = min((end_of(row) for row in rows if row.state in FAILED), default=NEVER)
            started_at = min((row.running_since or NEVER for row in past.tries), default=NEVER)
            moments |= {deadline, failed_at, started_at, past.run.started_at or NEVER}
        for moment in moments:
            self._schedule(moment, series)

    def _schedule(self, moment: datetime, series: _Series) -> None:
        if moment < self._until:
            heappush(self._moments, (max(moment, self._now), next(self._arrival), series))

    def _evaluate(self, series: _Series) -> list[Event]:
        if (self._now, series) in self._successes:
            self._successes.remove((self._now, series))
            series.runs, series.dormant_runs = series.dormant_runs + series.runs, []
            series.occurrences = series.dormant_occurrences | series.occurrences
            series.dormant_occurrences = {}
        facts = _SeriesFacts(series, self._failures, self._now)
        occurrences, events = evaluate(
            series.rule, self._evaluators[series.rule.name], facts, series.occurrences
        )
        series.occurrences, series.first_seen_times = dict(occurrences), facts.first_seen.times
        self._prune(series, facts)
        if series.on_assets and (by := series.rule.condition.by) is not None:
            self._schedule(Hours(start=by, zone=series.rule.condition.zone).next_start(self._now), series)
        return events

    def _prune(self, series: _Series, facts: "_SeriesFacts") -> None:
        """Drops the runs before the oldest that is open, failed or overdue, and sets dormant ones aside."""
        overdue = [since for by_dag in series.first_seen_times.values() for since in by_dag.values()]
        overdue += [each.event.run_at for each in series.occurrences.values() if not each.event.run_id]
        needed = [*facts.open_runs, *late.runs_to_remember(series.rule, facts)]
        needed += [run for each in series.occurrences.values() if (run := facts.run_of(each.event))]
        oldest = min([*overdue, *(run.due_at for run in needed)], default=NEVER)
        series.last_due_at = facts.last_due_at
        series.runs = [past for past in series.runs if past.ended_at > self._now or past.run.due_at >= oldest]
        if not overdue:
            ended = {past.run.run_id for past in series.runs if past.ended_at <= self._now}
            dormant = {
                key: occurrence
                for key, occurrence in series.occurrences.items()
                if occurrence.event.run_id in ended and not occurrence.over
            }
            run_ids = {occurrence.event.run_id for occurrence in dormant.values()}
            series.dormant_occurrences |= dormant
            series.dormant_runs += [past for past in series.runs if past.run.run_id in run_ids]
            series.occurrences = {key: each for key, each in series.occurrences.items() if key not in dormant}
            series.runs = [past for past in series.runs if past.run.run_id not in run_ids]


class _SeriesFacts:
    """The `DeadlineFacts` at a past moment, as if Airflow had only this one series."""

    def __init__(self, series: _Series, failures: _Failures, now: datetime) -> None:
        self.now, self.first_seen, self._series = now, FirstSeen(series.first_seen_times), series
        made = sorted((past for past in series.runs if past.run.due_at <= now), key=lambda p: p.run.due_at)
        self._past = {past.run.run_id: past for past in made}
        self._runs = {past.run.run_id: _run_at(past, now) for past in made}
        dag_id, task_id = series.dag.dag_id, series.task_id
        has_task = task_id is not None and (not made or bool(made[-1].tries))
        self.dags = {dag_id: replace(series.dag, task_ids=(task_id,) if task_id and has_task else ())}
        self.resumed_at = {dag_id: series.appeared_at}
        self.open_runs = [self._runs[past.run.run_id] for past in made if now < past.ended_at]
        started = (run for run in self._runs.values() if run.run_type != "manual" and run.state != "queued")
        self.last_due_at = max([series.last_due_at, *(run.due_at for run in started)])
        errors: Errors = {dag_id: {}}
        for run_id in self._runs:
            of_run = failures.get((dag_id, run_id), {})
            if any(at <= now for at, _ in of_run.values()):
                known = ((id_, of_run[id_]) for id_ in ("", task_id or "") if id_ in of_run)
                errors[dag_id][run_id] = {id_: error for id_, (at, error) in known if at <= now}
        self.failed_runs = FailedRuns(errors, self._runs.values(), self._unsuccessful_tasks)

    def schedules(self, dag_ids: Collection[str]) -> Mapping[str, Schedule]:
        schedule = Schedule(last_due_at=self.last_due_at, on_assets=True)
        return dict.fromkeys(dag_ids, schedule) if self._series.on_assets else {}

    def slas(self, dag_id: str) -> Mapping[str, timedelta]:
        slas = next((past.slas for past in self._past.values()), {})  # today's, for each run
        task_id = self._series.task_id or ""
        return {task_id: slas[task_id]} if task_id in slas else {}

    def runs_since(self, dag_id: str, since: datetime) -> Sequence[Run]:
        return list(self._runs.values())

    def first_run_since(self, dag_id: str, since: datetime) -> Run | None:
        return next((run for run in self._runs.values() if run.due_at >= since), None)

    def run_of(self, occurrence: Event) -> Run | None:
        if occurrence.run_id:
            return self._runs.get(occurrence.run_id)
        return self.first_run_since(occurrence.dag_id, occurrence.run_at)

    def tasks_of(self, occurrence: Event) -> Sequence[Task]:
        run = self.run_of(occurrence)
        return self._tasks([run]) if run else []

    def unfinished_tasks(self, runs: Collection[Run]) -> Sequence[Task]:
        return [task for task in self._tasks(runs) if task.state not in FINISHED]

    def _unsuccessful_tasks(self, runs: Collection[Run]) -> Sequence[Task]:
        return [task for task in self._tasks(runs) if task.state != "success"]

    def _tasks(self, runs: Collection[Run]) -> list[Task]:
        tasks = []
        for run in runs:
            past = self._past[run.run_id]
            begun = {row.map_index for row in past.tries if (row.running_since or NEVER) <= self.now}
            for row in (row for row in past.tries if row.current):
                is_over = min(end_of(row) if row.state in FINISHED else NEVER, past.ended_at) <= self.now
                if is_over:
                    tasks.append(
                        task_of(row, run, row.state, ended_at=row.ended_at, updated_at=row.updated_at)
                    )
                else:
                    tasks.append(task_of(row, run, "running" if row.map_index in begun else None))
        return tasks


def _run_at(past: PastRun, now: datetime) -> Run:
    run = past.run
    if now >= past.ended_at:
        return run
    # History does not say when a scheduled run was made.
    waiting = None if run.run_type == "scheduled" else "queued"
    return replace(
        run, state="running" if run.started_at and run.started_at <= now else waiting, ended_at=None
    )
