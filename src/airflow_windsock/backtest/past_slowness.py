"""This module implements `SpanBacktest`: it runs the live evaluator on one past run or try at a time."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from math import ceil
from typing import Any

from airflow_windsock.alerts.conditions.definition import KindEvaluator, SpanBacktest
from airflow_windsock.alerts.conditions.facts import FINISHED, UNDER_WAY, Run, Schedule, SpanFacts, Task
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.conditions.occurrences import evaluate
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.base.clock import NEVER
from airflow_windsock.host.db.records import Instance, TryRow
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event
from airflow_windsock.reconciler import try_outcomes

Medians = Mapping[tuple[str, str], timedelta]


@dataclass(frozen=True, kw_only=True)
class PastRun:
    """A run from Airflow's history, with what is needed to rebuild its earlier states."""

    run: Run  # as it is today
    ended_at: datetime  # NEVER while it is open
    tries: Sequence[TryRow]
    dag: Dag
    dag_appeared_at: datetime
    slas: Mapping[str, timedelta]
    medians: Medians
    scheduled_at: Mapping[Instance, datetime]  # of each task instance's latest try


@dataclass(frozen=True)
class PastSpan:
    """The lifetime of one run, or of one try in it."""

    past: PastRun
    ended_at: datetime
    row: TryRow | None = None


def span_events(rule: Rule, past: PastRun, since: datetime, until: datetime) -> Iterator[Event]:
    """Yields a rule's events for one past run, if the rule's kind has a `SpanBacktest`."""
    kind = KINDS[rule.when]
    if isinstance(kind.backtest, SpanBacktest):
        for span in _each_try(past) if kind.scope == "task" else [PastSpan(past, past.ended_at)]:
            yield from _events(rule, kind.backtest.evaluator, span, since, until)


def _events(
    rule: Rule, evaluator: KindEvaluator[SpanFacts], span: PastSpan, since: datetime, until: datetime
) -> list[Event]:
    """Returns the events that begin and end the span's occurrence, if it had one in the period.

    A violation lasts until the span ends, so its last second shows whether it had one, and bisection when.
    """

    def facts_at(second: int) -> SpanFacts:
        return _PastSpanFacts(span, datetime.fromtimestamp(second, timezone.utc))

    def is_violated(second: int) -> bool:
        return any(evaluator.violations(rule, facts_at(second)))

    seconds = range(ceil(since.timestamp()), ceil(min(span.ended_at, until).timestamp()))
    if not seconds or not is_violated(seconds[-1]):
        return []
    began = seconds[bisect_left(seconds, True, key=is_violated)]
    occurrences, events = evaluate(rule, evaluator, facts_at(began), {})
    if span.ended_at < until:
        events += evaluate(rule, evaluator, _PastSpanFacts(span, span.ended_at), occurrences)[1]
    return events


def _each_try(past: PastRun) -> Iterator[PastSpan]:
    # A task keeps the start of its earlier try until the next one runs.
    latest_first = sorted(past.tries, key=lambda row: (-row.number, not row.current))
    started = {(row.instance, row.started_at): row for row in latest_first if row.started_at}
    for row in started.values():
        yield PastSpan(past, min(end_of(row), past.ended_at), row)


def end_of(row: TryRow) -> datetime:
    if try_outcome := try_outcomes.plain(row):
        return try_outcome.at
    if row.state in UNDER_WAY:  # a sensor has an `end_date` between its pokes
        return NEVER
    return row.ended_at or (row.updated_at if row.state in FINISHED else None) or NEVER


def task_of(row: TryRow, run: Run, state: str | None, **fields: Any) -> Task:
    """Returns a try as the task that it was while in this state."""
    return Task(
        run=run,
        task_id=row.task_id,
        map_index=row.map_index,
        attempt=row.number,
        state=state,
        pool=row.pool,
        queue=row.queue,
        operator=row.operator,
        **fields,
    )


class _PastSpanFacts:
    """The `SpanFacts` at a past moment, as if Airflow had only this one run or try."""

    def __init__(self, span: PastSpan, now: datetime) -> None:
        self.now = now
        self._past, self._row = span.past, span.row
        run, dag = self._past.run, self._past.dag
        if now < self._past.ended_at:
            run = replace(run, state="running" if run.started_at and run.started_at <= now else None)
        self._run = run
        self.dags = {dag.dag_id: replace(dag, task_ids=(span.row.task_id,) if span.row else ())}
        self.resumed_at = {dag.dag_id: self._past.dag_appeared_at}
        self.open_runs = [] if now >= span.ended_at else [run]

    @property
    def tasks_under_way(self) -> Sequence[Task]:
        return self._tasks("running") if self.open_runs else []

    def medians(self, subjects: Collection[tuple[str, str]]) -> Medians:
        return self._past.medians

    def schedules(self, dag_ids: Collection[str]) -> Mapping[str, Schedule]:
        return {}  # no further run is expected

    def run_of(self, occurrence: Event) -> Run:
        return self._run

    def tasks_of(self, occurrence: Event) -> Sequence[Task]:
        return self._tasks(self._row.state if self._row and end_of(self._row) <= self.now else "running")

    def _tasks(self, state: str | None) -> list[Task]:
        if (row := self._row) is None:
            return []
        return [task_of(row, self._run, state, iteration=row.iteration, since=row.running_since)]
