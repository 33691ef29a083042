"""Decides from a success or a late alert's event whether a deadline was met."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.alerts.conditions.deadlines import deadline_of
from airflow_windsock.alerts.conditions.facts import DeadlineFacts, Run
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.rules import Condition, Rule
from airflow_windsock.base.clock import LONG_AGO, NEVER
from airflow_windsock.model.events import Event

LATE = ("dag_late", "task_late")


class DeadlineResult(NamedTuple):
    rule: str
    dag_id: str
    task_id: str | None
    at: datetime  # the deadline
    met: bool


def concerns(rule: Rule, event: Event) -> bool:
    """Returns whether the event is a success that the rule waits for, or says that one is late."""
    if event.kind == "condition":
        return event.state == "failed" and (event.rule, event.error_type) == (rule.name, rule.when)
    is_awaited = event.kind == KINDS[rule.when].scope and event.run_type != "backfill"
    return is_awaited and event.state == "success" and rule.selects(event)


def result_of(rule: Rule, event: Event, facts: DeadlineFacts) -> DeadlineResult | None:
    """Returns what an event that `concerns` the rule says of its run's deadline, if there is one."""
    deadline = _first_deadline(rule, event, facts)
    is_success = event.state == "success"
    if deadline is None or (not is_success and event.at < deadline):  # the rule has been edited since
        return None
    return DeadlineResult(
        rule.name, event.dag_id, event.task_id, deadline, is_success and event.at <= deadline
    )


def _first_deadline(rule: Rule, event: Event, facts: DeadlineFacts) -> datetime | None:
    """Returns the deadline of the event's run, unless the event follows a clear after that deadline."""
    expected = Run(dag_id=event.dag_id, run_id="", run_at=event.run_at, due_at=event.run_at)
    run = facts.run_of(event) if event.run_id else expected
    condition: Condition | None = rule.condition
    if rule.condition.own_sla:
        sla = facts.slas(event.dag_id).get(event.task_id or "")
        condition = None if sla is None else rule.condition.with_limit(sla)
    if run is None or condition is None:
        return None
    resumed_at = facts.resumed_at.get(event.dag_id, NEVER)
    deadline = deadline_of(
        condition, replace(run, cleared_at=None), resumed_at if resumed_at <= event.at else LONG_AGO
    )
    is_rerun = run.cleared_at is not None and deadline < run.cleared_at <= event.at
    return None if is_rerun else deadline
