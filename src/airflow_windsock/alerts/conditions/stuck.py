"""`task_stuck`: a task sits in scheduled or queued."""

from collections.abc import Iterator

from airflow_windsock.alerts.conditions.facts import UNDER_WAY, WAITING, Facts
from airflow_windsock.alerts.conditions.violations import (
    Check,
    Ending,
    Trouble,
    elapsed,
    run_ending,
    spoken,
    task_trouble,
    try_key,
    try_of,
)
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.model.events import Event


def _troubles(rule: Rule, facts: Facts) -> Iterator[Trouble]:
    limit = rule.condition.limit
    for task in facts.waiting_tasks:
        if task.since and elapsed(facts, task.run.dag_id, max(task.since, facts.awake_since)) >= limit:
            place = f"the queue {task.queue}" if task.state == "queued" else f"the pool {task.pool}"
            sentence = f"Still {task.state} after {spoken(facts.now - task.since)}, in {place}."
            yield task_trouble(facts, task, try_key(task), sentence)


def _ending(spell: Event, facts: Facts) -> Ending | None:
    task = try_of(spell, facts)
    if task and task.state in WAITING:
        return "skipped" if run_ending(spell, facts) else None
    return "success" if task and task.state in (*UNDER_WAY, "success") else "skipped"


TASK_STUCK = Check(_troubles, _ending)
