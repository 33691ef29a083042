"""`dag_late` and `task_late`: a run or a task has not succeeded by its deadline, started or not."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_windsock.alerts.conditions.check import (
    Check,
    Ending,
    Trouble,
    dated,
    may_fit,
    run_ending,
    run_trouble,
    spoken,
    task_trouble,
)
from airflow_windsock.alerts.conditions.facts import FINISHED, Facts, Run, Schedule, Task
from airflow_windsock.alerts.hours import Hours
from airflow_windsock.alerts.rules import Condition, Rule
from airflow_windsock.events import Event

_STANDING = {None: "it has not started", "running": "it is still running"}


def _late_runs(rule: Rule, facts: Facts) -> Iterator[Trouble]:
    for run in _awaited_runs(rule, facts):
        if missed := _missed_deadline(rule.condition, run, facts):
            yield run_trouble(facts, run, _subject(run), _sentence(missed, run.state, run, facts))


def _late_tasks(rule: Rule, facts: Facts) -> Iterator[Trouble]:
    missed = {
        run: tasks for run in _awaited_runs(rule, facts) if (tasks := _missed_by_task(rule, run, facts))
    }
    unmade = (Task(run=run, task_id=id_) for run, tasks in missed.items() if not run.run_id for id_ in tasks)
    for task in (*facts.unfinished_tasks([run for run in missed if run.run_id]), *unmade):
        if deadline := missed[task.run].pop(task.task_id, None):  # a mapped task is late as a whole
            whole = replace(task, map_index=-1, iteration=None)
            yield task_trouble(
                facts, whole, _subject(task.run), _sentence(deadline, task.state, task.run, facts)
            )


def _missed_by_task(rule: Rule, run: Run, facts: Facts) -> dict[str, str]:
    if not rule.condition.own_sla:
        deadline = _missed_deadline(rule.condition, run, facts)
        tasks = facts.dags[run.dag_id].task_ids
        return {id_: deadline for id_ in tasks if may_fit(rule, "task_id", id_)} if deadline else {}
    slas = facts.slas(run.dag_id).items()
    deadlines = {id_: _missed_deadline(Condition(limit=sla), run, facts) for id_, sla in slas}
    return {id_: deadline for id_, deadline in deadlines.items() if deadline}


def _awaited_runs(rule: Rule, facts: Facts) -> list[Run]:
    """The open runs, and each DAG's next one where Airflow has not made it."""
    dag_ids = {dag_id for dag_id in facts.resumed_at if may_fit(rule, "dag_id", dag_id)}
    runs = [run for run in facts.open_runs if run.dag_id in dag_ids and run.run_type != "backfill"]
    queued = {run.dag_id for run in runs if run.state == "queued" and run.run_type != "manual"}
    for dag_id, schedule in facts.schedules(dag_ids - queued).items():
        due = _daily_due(rule.condition, schedule, facts.now) if schedule.on_assets else schedule.next_due_at
        if due:
            run_type = "asset_triggered" if schedule.on_assets else "scheduled"
            runs.append(Run(dag_id=dag_id, run_id="", run_at=due, due_at=due, run_type=run_type))
    return runs


def _daily_due(condition: Condition, schedule: Schedule, now: datetime) -> datetime | None:
    """A DAG that waits for assets has no timetable, so `by` asks it for a run in each day up to that time."""
    if condition.by is None or schedule.last_due_at is None:
        return None
    deadlines = Hours(start=condition.by, zone=condition.zone)
    day_before = deadlines.last_start(deadlines.last_start(now) - timedelta(seconds=1))
    return day_before if schedule.last_due_at < day_before else None


def _missed_deadline(condition: Condition, run: Run, facts: Facts) -> str | None:
    """The deadline in words, once it has passed. The time runs only from when the run could have begun."""
    start = max(run.due_at, run.cleared_at or run.due_at, facts.resumed_at[run.dag_id])
    if start > facts.now:
        return None
    if condition.by is None:
        deadline = start + condition.limit
        words = f"{dated(deadline)}, {spoken(condition.limit)} after its run could start"
    else:
        deadline = Hours(start=condition.by, zone=condition.zone).next_start(start)
        words = dated(deadline, condition.zone)
    return words if deadline <= facts.now else None


def _subject(run: Run) -> tuple[object, ...]:
    """A scheduled run is the same run before Airflow has made it."""
    return (run.run_id,) if run.run_id and run.run_type != "scheduled" else (run.due_at,)


def _sentence(deadline: str, state: str | None, run: Run, facts: Facts) -> str:
    if not run.run_id and facts.schedules([run.dag_id])[run.dag_id].lacks_assets:
        return f"Not done by {deadline}; it is waiting for its assets."
    return f"Not done by {deadline}; {_STANDING.get(state, f'it is {state}')}."


def _task_ending(spell: Event, facts: Facts) -> Ending | None:
    states = {task.state for task in facts.tasks_of(spell)}
    if states and states <= set(FINISHED):
        return "success" if "success" in states and states <= {"success", "skipped", "removed"} else "skipped"
    return "skipped" if run_ending(spell, facts) else None


DAG_LATE = Check(_late_runs, run_ending)
TASK_LATE = Check(_late_tasks, _task_ending)
