"""One past run or try, put to the live checks for slowness as it stood at each moment."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from math import ceil

from airflow_windsock.alerts.conditions.definition import KindEvaluator, SpanBacktest
from airflow_windsock.alerts.conditions.facts import FINISHED, UNDER_WAY, Run, Schedule, SpanFacts, Task
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.conditions.occurrences import evaluate
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.base.clock import NEVER
from airflow_windsock.host.db.records import TryRow
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event
from airflow_windsock.reconciler import try_outcomes

Medians = Mapping[tuple[str, str], timedelta]


@dataclass(frozen=True, kw_only=True)
class PastRun:
    run: Run  # as it is today
    ended_at: datetime  # NEVER while it is open
    tries: Sequence[TryRow]
    dag: Dag
    dag_appeared_at: datetime
    slas: Mapping[str, timedelta]
    medians: Medians


@dataclass(frozen=True)
class PastSpan:
    past: PastRun
    ended_at: datetime
    tries: Sequence[TryRow] = ()  # of one task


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
    occurrences, events = evaluate(
        rule, evaluator, facts_at(seconds[bisect_left(seconds, True, key=is_violated)]), {}
    )
    if span.ended_at < until:
        events += evaluate(rule, evaluator, _PastSpanFacts(span, span.ended_at), occurrences)[1]
    return events


def _each_try(past: PastRun) -> Iterator[PastSpan]:
    # A task keeps the start of its earlier try until the next one runs.
    latest_first = sorted(past.tries, key=lambda row: (-row.number, not row.current))
    started = {(row.instance, row.started_at): row for row in latest_first if row.started_at}
    for row in started.values():
        yield PastSpan(past, min(end_of(row), past.ended_at), [row])


def end_of(row: TryRow) -> datetime:
    if try_outcome := try_outcomes.plain(row):
        return try_outcome.at
    if row.state in UNDER_WAY:  # a sensor has an `end_date` between its pokes
        return NEVER
    return row.ended_at or (row.updated_at if row.state in FINISHED else None) or NEVER


class _PastSpanFacts:
    """Those of the `SpanFacts` that the checks for slowness read, in an Airflow that has only this."""

    def __init__(self, span: PastSpan, now: datetime) -> None:
        self.now = now
        self._past, self._tries, self._over = span.past, span.tries, now >= span.ended_at
        run, dag = self._past.run, self._past.dag
        if now < self._past.ended_at:
            run = replace(run, state="running" if run.started_at and run.started_at <= now else None)
        self._run = run
        self.dags = {dag.dag_id: replace(dag, task_ids=tuple(row.task_id for row in self._tries[:1]))}
        self.resumed_at = {dag.dag_id: self._past.dag_appeared_at}
        self.open_runs = [] if self._over else [run]

    @property
    def tasks_under_way(self) -> Sequence[Task]:
        if not self.open_runs:
            return []
        begun = [row for row in self._tries if row.running_since and row.running_since <= self.now]
        row = max(begun, key=end_of, default=self._tries[0])
        if not begun:
            return [self._task(row, None)]
        return [self._task(row, "running" if self.now < end_of(row) else "waiting")]

    def medians(self, subjects: Collection[tuple[str, str]]) -> Medians:
        return self._past.medians

    def schedules(self, dag_ids: Collection[str]) -> Mapping[str, Schedule]:
        return {}  # no further run is expected

    def run_of(self, occurrence: Event) -> Run:
        return self._run

    def tasks_of(self, occurrence: Event) -> Sequence[Task]:
        """Asked only at the end."""
        last = [row for row in self._tries if row.current] or self._tries
        return [self._task(row, row.state if end_of(row) <= self.now else "running") for row in last]

    def _task(self, row: TryRow, state: str | None) -> Task:
        return Task(
            run=self._run,
            task_id=row.task_id,
            map_index=row.map_index,
            iteration=row.iteration,
            attempt=row.number,
            state=state,
            since=row.running_since,
            pool=row.pool,
            queue=row.queue,
            operator=row.operator,
        )
