"""`dag_missed` holds when a run that the DAG's timetable called for has not started."""

from collections import Counter
from collections.abc import Iterator

from airflow_windsock.alerts.conditions.definition import (
    ConditionKind,
    KindEvaluator,
    Phrases,
    WaitBacktest,
)
from airflow_windsock.alerts.conditions.facts import Run, Schedule, WaitFacts
from airflow_windsock.alerts.conditions.violations import (
    OccurrenceEnd,
    Violation,
    duration_text,
    may_match,
    run_violation,
    time_text,
)
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.base.plurals import counted
from airflow_windsock.model.events import DAG_LABELS, Event


def _violations(rule: Rule, facts: WaitFacts) -> Iterator[Violation]:
    grace = rule.condition.limit
    running = Counter(run.dag_id for run in facts.open_runs if run.state == "running")
    schedules = facts.schedules([dag_id for dag_id in facts.dags if may_match(rule, "dag_id", dag_id)])
    for dag_id, schedule in schedules.items():
        due = schedule.next_due_at
        if due and facts.now - max(due, schedule.assets_ready_at, facts.polling_since) >= grace:
            waited = duration_text(facts.now - max(due, schedule.assets_ready_at))
            when = f"{waited} after its assets came" if schedule.assets_ready_at > due else f"after {waited}"
            sentence = f"The run due at {time_text(due)} has not started {when}"
            run = Run(dag_id=dag_id, run_id="", run_at=due, due_at=due)
            yield run_violation(facts, run, (due,), f"{sentence}{_why(schedule, running[dag_id], facts)}.")


def _why(schedule: Schedule, running: int, facts: WaitFacts) -> str:
    if schedule.broken:
        return ": the DAG's file has an import error"
    heartbeat_age = facts.now - facts.heartbeats.get("scheduler", facts.now)
    if heartbeat_age.total_seconds() >= 60:
        return f": no scheduler has had a heartbeat for {duration_text(heartbeat_age)}"
    if schedule.max_active_runs is not None and running >= schedule.max_active_runs:
        return f": {counted(running, 'run')} still going, and max_active_runs is {schedule.max_active_runs}"
    return ""


def _ending(occurrence: Event, facts: WaitFacts) -> OccurrenceEnd | None:
    schedule = facts.schedules([occurrence.dag_id]).get(occurrence.dag_id)
    if schedule is None:
        return "skipped"
    # Without catchup, Airflow passes over the missed run and starts a later one.
    if schedule.last_due_at and schedule.last_due_at >= occurrence.run_at:
        return "success"
    if schedule.lacks_assets:  # someone has deleted the updates that were queued for it
        return "skipped"
    # An edited timetable may have dropped the run. While the file does not import, that cannot be known.
    is_still_due = schedule.broken or (schedule.next_due_at and schedule.next_due_at <= facts.now)
    return None if is_still_due else "skipped"


def _past_sentence(sentence: str) -> str:
    return sentence.replace(" has not ", " had not ", 1)


_EVALUATOR = KindEvaluator(_violations, _ending, past_sentence=_past_sentence)

DEFINED = (
    ConditionKind(
        name="dag_missed",
        scope="dag",
        labels=(*DAG_LABELS, "run_type"),
        evaluator=_EVALUATOR,
        phrases=Phrases(
            one="missed a run",
            several="missed a run",
            past="missed a run",
            opens_when="a scheduled run has not started {limit} after it was due",
        ),
        has_chain=True,
        backtest=WaitBacktest(_EVALUATOR, "earlier timetables and the pauses that Airflow did not log"),
    ),
)
