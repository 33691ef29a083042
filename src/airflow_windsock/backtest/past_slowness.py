"""One past run or try, put to the live checks for slowness as it stood at each moment."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from math import ceil
from typing import cast

from airflow_windsock.alerts.conditions.facts import FINISHED, UNDER_WAY, Facts, Run, Task
from airflow_windsock.alerts.conditions.occurrences import CHECKS, follow
from airflow_windsock.alerts.rules import Rule, When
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


def occurrence_events(rule: Rule, past_span: PastSpan, since: datetime, until: datetime) -> list[Event]:
    """The events that begin and end its trouble, if it had any in the period.

    What is slow stays so until it ends. So its last second shows whether it was, and bisection when.
    """

    def then(second: int) -> Facts:
        return _facts(past_span, datetime.fromtimestamp(second, timezone.utc))

    def is_troubled(second: int) -> bool:
        return any(CHECKS[rule.when].violations(rule, then(second)))

    seconds = range(ceil(since.timestamp()), ceil(min(past_span.ended_at, until).timestamp()))
    if not seconds or not is_troubled(seconds[-1]):
        return []
    occurrences, events = follow(rule, then(seconds[bisect_left(seconds, True, key=is_troubled)]), {})
    if past_span.ended_at < until:
        events += follow(rule, _facts(past_span, past_span.ended_at), occurrences)[1]
    return events


def _whole_run(past: PastRun) -> Iterator[PastSpan]:
    yield PastSpan(past, past.ended_at)


def _each_try(past: PastRun) -> Iterator[PastSpan]:
    # A task keeps the start of its earlier try until the next one runs.
    latest_first = sorted(past.tries, key=lambda row: (-row.number, not row.current))
    started = {(row.instance, row.started_at): row for row in latest_first if row.started_at}
    for row in started.values():
        yield PastSpan(past, min(end_of(row), past.ended_at), [row])


PAST_SPANS: Mapping[When, Callable[[PastRun], Iterator[PastSpan]]] = {
    "dag_slow": _whole_run,
    "task_slow": _each_try,
}


def end_of(row: TryRow) -> datetime:
    if try_outcome := try_outcomes.plain(row):
        return try_outcome.at
    if row.state in UNDER_WAY:  # a sensor has an `end_date` between its pokes
        return NEVER
    return row.ended_at or (row.updated_at if row.state in FINISHED else None) or NEVER


def _facts(past_span: PastSpan, now: datetime) -> Facts:
    return cast(Facts, _SlownessFacts(past_span, now))


class _SlownessFacts:
    """Those of the `Facts` that the checks for slowness read, in an Airflow that has only this."""

    def __init__(self, past_span: PastSpan, now: datetime) -> None:
        self.now = now
        self._past, self._tries, self._over = past_span.past, past_span.tries, now >= past_span.ended_at
        run, dag = self._past.run, self._past.dag
        if now < self._past.ended_at:
            run = replace(run, state="running" if run.started_at and run.started_at <= now else None)
        self._run = run
        self.dags = {dag.dag_id: replace(dag, task_ids=tuple(row.task_id for row in self._tries[:1]))}
        self.resumed_at = {dag.dag_id: self._past.dag_appeared_at}
        self.open_runs = [] if self._over else [run]

    @property
    def tasks_under_way(self) -> Sequence[Task]:
        return self.unfinished_tasks(self.open_runs)

    def unfinished_tasks(self, runs: Collection[Run]) -> Sequence[Task]:
        if not runs:
            return []
        begun = [row for row in self._tries if row.running_since and row.running_since <= self.now]
        row = max(begun, key=end_of, default=self._tries[0])
        if not begun:
            return [self._task(row, None)]
        return [self._task(row, "running" if self.now < end_of(row) else "waiting")]

    def medians(self, subjects: Collection[tuple[str, str]]) -> Medians:
        return self._past.medians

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
