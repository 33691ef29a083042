"""`dag_slow` and `task_slow` hold when a run or a try outlasts a limit or a multiple of its median."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypeVar

from airflow_windsock.alerts.conditions.definition import (
    ConditionKind,
    KindEvaluator,
    Phrases,
    SpanBacktest,
)
from airflow_windsock.alerts.conditions.facts import UNDER_WAY, WAITING, SpanFacts
from airflow_windsock.alerts.conditions.violations import (
    OccurrenceEnd,
    Violation,
    duration_text,
    elapsed,
    may_match,
    run_ending,
    run_violation,
    task_violation,
    try_key,
    try_of,
)
from airflow_windsock.alerts.rules import Condition, Rule
from airflow_windsock.model.events import Event, labels_of

T = TypeVar("T")


def _slow_runs(rule: Rule, facts: SpanFacts) -> Iterator[Violation]:
    running = ((run, (run.dag_id, ""), run.started_at) for run in facts.open_runs if run.state == "running")
    for run, sentence in _over_the_limit(rule, facts, running):
        yield run_violation(facts, run, (run.run_id,), sentence)


def _slow_tasks(rule: Rule, facts: SpanFacts) -> Iterator[Violation]:
    running = ((task, (task.run.dag_id, task.task_id), task.since) for task in facts.tasks_under_way)
    for task, sentence in _over_the_limit(rule, facts, running):
        yield task_violation(facts, task, try_key(task), sentence)


def _over_the_limit(
    rule: Rule, facts: SpanFacts, running: Iterable[tuple[T, tuple[str, str], datetime | None]]
) -> Iterator[tuple[T, str]]:
    """Yields each slow run or task with its sentence. `running` has each with its ids and its start."""
    times = rule.condition.times_median
    least = rule.condition.at_least if times else rule.condition.limit
    long = [
        (each, ids, start)
        for each, ids, start in running
        if start and elapsed(facts, ids[0], start) > least and may_match(rule, "dag_id", ids[0])
    ]
    medians = facts.medians({ids for _, ids, _ in long}) if times else {}
    for each, ids, start in long:
        age = facts.now - start
        if not times:
            yield each, f"Still running after {duration_text(age)}; the limit is {duration_text(least)}."
        elif ids in medians and elapsed(facts, ids[0], start) > times * medians[ids]:
            limit = f"{times:g} times its recent median of {duration_text(medians[ids])}"
            if least != Condition.at_least and least > times * medians[ids]:
                limit += f", but at least {duration_text(least)}"
            yield each, f"Still running after {duration_text(age)}; the limit is {limit}."


def _task_ending(occurrence: Event, facts: SpanFacts) -> OccurrenceEnd | None:
    task = try_of(occurrence, facts)
    if task and task.state in (*UNDER_WAY, *WAITING):  # a deferred task waits again before it goes on
        return "skipped" if run_ending(occurrence, facts) else None
    return "success" if task and task.state == "success" else "skipped"


_RUNS = KindEvaluator(_slow_runs, run_ending)
_TASKS = KindEvaluator(_slow_tasks, _task_ending)

DEFINED = (
    ConditionKind(
        name="dag_slow",
        scope="dag",
        labels=labels_of("dag", "run"),
        evaluator=_RUNS,
        phrases=Phrases(
            one="is running long",
            several="are running long",
            past="ran long",
            opens_when="a DAG runs for longer than {limit}",
        ),
        backtest=SpanBacktest(_RUNS),
    ),
    ConditionKind(
        name="task_slow",
        scope="task",
        labels=labels_of("dag", "run", "task"),
        evaluator=_TASKS,
        phrases=Phrases(
            one="is running long",
            several="are running long",
            past="ran long",
            opens_when="a task runs for longer than {limit}",
        ),
        backtest=SpanBacktest(_TASKS),
        links_to_log=True,
    ),
)
