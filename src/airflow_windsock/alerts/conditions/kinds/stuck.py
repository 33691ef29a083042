"""`task_stuck` holds when a task has been scheduled or queued for too long."""

from collections.abc import Iterator

from airflow_windsock.alerts.conditions.definition import (
    ConditionKind,
    KindEvaluator,
    Phrases,
    WaitBacktest,
)
from airflow_windsock.alerts.conditions.facts import UNDER_WAY, WAITING, WaitFacts
from airflow_windsock.alerts.conditions.violations import (
    OccurrenceEnd,
    Violation,
    duration_text,
    elapsed,
    run_ending,
    task_violation,
    try_key,
    try_of,
)
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.model.events import Event, labels_of


def _violations(rule: Rule, facts: WaitFacts) -> Iterator[Violation]:
    limit = rule.condition.limit
    for task in facts.waiting_tasks:
        if task.since and elapsed(facts, task.run.dag_id, max(task.since, facts.polling_since)) >= limit:
            place = f"the queue {task.queue}" if task.state == "queued" else f"the pool {task.pool}"
            sentence = f"Still {task.state} after {duration_text(facts.now - task.since)}, in {place}."
            yield task_violation(facts, task, try_key(task), sentence)


def _ending(occurrence: Event, facts: WaitFacts) -> OccurrenceEnd | None:
    task = try_of(occurrence, facts)
    if task and task.state in WAITING:
        return "skipped" if run_ending(occurrence, facts) else None
    return "success" if task and task.state in (*UNDER_WAY, "success") else "skipped"


_EVALUATOR = KindEvaluator(_violations, _ending)

DEFINED = (
    ConditionKind(
        name="task_stuck",
        scope="task",
        labels=labels_of("dag", "run", "task"),
        evaluator=_EVALUATOR,
        phrases=Phrases(
            one="is stuck",
            several="are stuck",
            past="got stuck",
            opens_when="a task has waited {limit} to start",
        ),
        backtest=WaitBacktest(_EVALUATOR, "some waits, such as those for a pool on Airflow 2"),
    ),
)
