"""These functions compute a run's deadline, and the runs that are expected before Airflow creates them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from airflow_windsock.alerts.conditions.facts import FINISHED, DeadlineFacts, Run
from airflow_windsock.alerts.conditions.failed_runs import is_later
from airflow_windsock.alerts.conditions.violations import duration_text, may_match, time_text
from airflow_windsock.alerts.hours import Hours
from airflow_windsock.alerts.rules import Condition, Rule

_DAY = timedelta(days=1)


def deadline_of(condition: Condition, run: Run, resumed_at: datetime) -> datetime:
    """Returns the deadline, counted from when the run could start, or from a clear after the deadline."""

    def counted_from(start: datetime) -> datetime:
        if condition.by is None:
            return _past_days_off(condition, start + condition.limit)
        return _past_days_off(condition, _next_time(condition.by, condition.zone, start))

    deadline = counted_from(max(run.due_at, resumed_at))
    return counted_from(run.cleared_at) if run.cleared_at and run.cleared_at > deadline else deadline


@lru_cache(maxsize=4096)  # each poll asks about every DAG's next run, and many are due together
def _next_time(by: time, zone: tzinfo, after: datetime) -> datetime:
    return Hours(start=by, zone=zone).next_start(after)


def _past_days_off(condition: Condition, deadline: datetime) -> datetime:
    """Moves a deadline from a day off to the same time on the next day that has deadlines.

    Dropping it would hide a run that hangs from Saturday on, and keeps Monday's from being created.
    """
    local = deadline.astimezone(condition.zone)
    day = local.date()
    while not condition.has_deadline_on(day):
        day += _DAY
    if day == local.date():
        return deadline
    return datetime.combine(day, condition.by or local.time(), condition.zone).astimezone(timezone.utc)


def is_moved(condition: Condition, run: Run, resumed_at: datetime) -> bool:
    """Returns whether the run's deadline has moved from a day off."""
    if not (condition.days or condition.except_dates):
        return False
    unmoved = replace(condition, days=(), except_dates=())
    return deadline_of(condition, run, resumed_at) != deadline_of(unmoved, run, resumed_at)


def owed_since(condition: Condition, now: datetime) -> datetime:
    """Returns the start of the day that led up to the last deadline of a condition with `by`."""
    assert condition.by is not None
    daily = Hours(start=condition.by, zone=condition.zone)
    deadline = daily.last_start(now)
    while True:
        day_before = daily.last_start(deadline - timedelta(seconds=1))
        if condition.has_deadline_on(deadline.astimezone(condition.zone).date()):
            return day_before
        deadline = day_before


def missed_deadline(condition: Condition, run: Run, facts: DeadlineFacts) -> str | None:
    """Returns the deadline in words if it has passed, or else None.

    A run of a day off often hangs, waiting for data that never comes. A later run can meet its deadline.
    """
    deadline = deadline_of(condition, run, facts.resumed_at[run.dag_id])
    if deadline > facts.now:
        return None
    has_moved = is_moved(condition, run, facts.resumed_at[run.dag_id])
    may_hang = has_moved and run.run_id and run.state not in FINISHED
    if may_hang and succeeded_instead(run, facts.runs_since(run.dag_id, run.due_at), deadline):
        return None
    text = time_text(deadline, condition.zone)
    if condition.by is None and not has_moved:
        return f"{text}, {duration_text(condition.limit)} after its run could start"
    return text


def awaited_runs(rule: Rule, facts: DeadlineFacts) -> list[Run]:
    """Returns the open runs, and each DAG's next run if Airflow has not created it."""
    dag_ids = {dag_id for dag_id in facts.resumed_at if may_match(rule, "dag_id", dag_id)}
    runs = [run for run in facts.open_runs if run.dag_id in dag_ids and run.run_type != "backfill"]
    for dag_id, schedule in facts.schedules(dag_ids - about_to_start(facts)).items():
        if not schedule.on_assets and (due := schedule.next_due_at):
            runs.append(Run(dag_id=dag_id, run_id="", run_at=due, due_at=due))
    return runs + expected_on_assets(rule, facts, dag_ids)


def succeeded_instead(run: Run, others: Iterable[Run], deadline: datetime) -> bool:
    """Returns whether one of the others is a later run that succeeded by the deadline."""
    successes = (each for each in others if each.state == "success" and is_later(each, run))
    return any(each.ended_at and each.ended_at <= deadline for each in successes)


def expected_on_assets(rule: Rule, facts: DeadlineFacts, dag_ids: Collection[str]) -> list[Run]:
    """Returns the overdue runs of DAGs that are scheduled on assets.

    Such a DAG has no timetable, so `by` expects one run in the day before each deadline. A run that comes
    after a missed deadline counts for that deadline, and the next deadline needs another run.
    """
    if rule.condition.by is None:
        return []
    day_before = owed_since(rule.condition, facts.now)
    # For each DAG that has missed a deadline, the time from which a run would have met it.
    topic = _overdue_topic(rule)
    overdue = {id_: since for id_, since in facts.first_seen.recall(topic).items() if id_ in dag_ids}
    expected, starting = [], about_to_start(facts)
    for dag_id, schedule in facts.schedules(dag_ids).items():
        if not schedule.on_assets or schedule.last_due_at is None:
            continue
        due = day_before
        if since := overdue.get(dag_id):
            belated = facts.first_run_since(dag_id, since)
            due = max(due, belated.due_at + datetime.resolution if belated else since)
            if belated and belated.due_at < max(day_before, schedule.last_due_at):
                del overdue[dag_id]  # the belated run is too old to count, or another has followed it
        run = Run(dag_id=dag_id, run_id="", run_at=due, due_at=due, run_type="asset_triggered")
        if (
            schedule.last_due_at < due
            and dag_id not in starting
            and missed_deadline(rule.condition, run, facts)
        ):
            overdue[dag_id] = due
            expected.append(run)
    facts.first_seen.note(topic, overdue)
    return expected


def next_owed_since(rule: Rule, facts: DeadlineFacts, dag_id: str) -> datetime:
    """Returns from when a run of a DAG without a timetable counts for the next deadline of `by`."""
    run = Run(dag_id=dag_id, run_id="", run_at=facts.now, due_at=facts.now)
    since = owed_since(rule.condition, deadline_of(rule.condition, run, facts.now))
    overdue_since = facts.first_seen.recall(_overdue_topic(rule)).get(dag_id)
    belated = facts.first_run_since(dag_id, overdue_since) if overdue_since else None
    return max(since, belated.due_at + datetime.resolution) if belated else since


def _overdue_topic(rule: Rule) -> str:
    return f"runs owed to {rule.name}"  # a stored key, so its wording stays


def about_to_start(facts: DeadlineFacts) -> set[str]:
    """Returns the DAGs with a queued run that their schedule still shows as the next one."""
    queued = (run for run in facts.open_runs if run.state == "queued")
    return {run.dag_id for run in queued if run.run_type not in ("manual", "backfill")}
