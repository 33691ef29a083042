"""A dormant run has failed and is late already. A poll skips it, so a long outage does not slow polling.

The latest late run of each DAG or task is always read. A success or a pause that ends an earlier run's
occurrence also ends the latest one, and the next poll then reads them all.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from airflow_windsock.alerts.conditions.deadlines import missed_deadline
from airflow_windsock.alerts.conditions.facts import Facts, Run
from airflow_windsock.alerts.conditions.kinds import DEADLINES
from airflow_windsock.alerts.conditions.occurrences import Occurrences
from airflow_windsock.alerts.conditions.violations import may_match
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.model.events import Event

READ_ALL_EVERY = timedelta(minutes=10)  # finds an earlier run that was deleted or marked

RunKey = tuple[str, str]  # the ids of a DAG and a run
Dormant = dict[str, RunKey]  # by the key of an occurrence


def newly_dormant(rules: Sequence[Rule], facts: Facts, occurrences: Occurrences) -> Dormant:
    """Returns the occurrences of failed runs that have missed all their deadlines, except the latest run."""
    runs: Dormant = {}
    late: dict[str, Run] = {}
    for key, occurrence in occurrences.items():
        if occurrence.event.error_type in DEADLINES:
            runs[key] = (occurrence.event.dag_id, occurrence.event.run_id)
            run = None if occurrence.over else facts.run_of(occurrence.event)
            if run and run.state in ("failed", "success"):
                runs[key], late[key] = (run.dag_id, run.run_id), run
    latest = {
        (occurrences[key].rule_hash, run.dag_id, occurrences[key].event.task_id): run
        for key, run in sorted(late.items(), key=lambda item: item[1].due_at)
    }
    earlier = set(late.values()) - set(latest.values())
    settled = {(run.dag_id, run.run_id) for run in earlier if _is_past_all_deadlines(run, rules, facts)}
    return {key: run for key, run in runs.items() if run in settled}


def without_cleared(dormant: Dormant, facts: Facts) -> Dormant:
    cleared = {(run.dag_id, run.run_id) for run in facts.open_runs} if dormant else set()
    return {key: run for key, run in dormant.items() if run not in cleared}


def without_ended(dormant: Dormant, events: Iterable[Event]) -> Dormant:
    """Returns the dormant runs, except those of DAGs in which a run or a task has stopped being late."""
    endings = (event for event in events if event.state in ("success", "skipped"))
    dag_ids = {event.dag_id for event in endings if event.error_type in DEADLINES}
    return {key: run for key, run in dormant.items() if run[0] not in dag_ids}


def _is_past_all_deadlines(run: Run, rules: Sequence[Rule], facts: Facts) -> bool:
    conditions = []
    for rule in rules:
        if may_match(rule, "dag_id", run.dag_id):
            if rule.condition.own_sla:
                conditions += [rule.condition.with_limit(sla) for sla in facts.slas(run.dag_id).values()]
            else:
                conditions.append(rule.condition)
    return all(missed_deadline(condition, run, facts) for condition in conditions)
