"""`dag_late` and `task_late` hold when a run or a task has not succeeded by its deadline, for any reason."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from airflow_windsock.alerts.conditions.deadlines import awaited_runs, missed_deadline
from airflow_windsock.alerts.conditions.definition import (
    ConditionKind,
    DeadlineBacktest,
    KindEvaluator,
    Phrases,
)
from airflow_windsock.alerts.conditions.facts import FINISHED, UNDER_WAY, WAITING, DeadlineFacts, Run, Task
from airflow_windsock.alerts.conditions.failed_runs import has_failed, precedence
from airflow_windsock.alerts.conditions.violations import (
    OccurrenceEnd,
    Violation,
    may_match,
    run_ending,
    run_violation,
    task_violation,
    time_text,
)
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.model.events import Context, Event, labels_of

_RUNNING = "it is still running"
_STATUSES: dict[str | None, str] = {
    None: "it has not started",
    "up_for_retry": "it is waiting for a retry",
    "skipped": "it was skipped",
    "removed": "it was removed",
    **dict.fromkeys(UNDER_WAY, _RUNNING),
}


# Finding what is late


def _late_runs(rule: Rule, facts: DeadlineFacts) -> Iterator[Violation]:
    for run in (*awaited_runs(rule, facts), *_failed_runs(rule, facts)):
        if missed := missed_deadline(rule.condition, run, facts):
            sentence = _sentence(f"Not done by {missed}", rule, facts, run)
            found = run_violation(facts, run, _subject(run), sentence)
            yield _as_failed(found, run.ended_at or facts.now) if run.state == "failed" else found


def _late_tasks(rule: Rule, facts: DeadlineFacts) -> Iterator[Violation]:
    awaited, failed = awaited_runs(rule, facts), _failed_tasks(rule, facts)
    runs = dict.fromkeys([*awaited, *(task.run for task in failed)])
    missed = {run: _missed_by_task(rule, run, facts) for run in runs}
    unmade = [Task(run=run, task_id=id_) for run in awaited if not run.run_id for id_ in missed[run]]
    unfinished = facts.unfinished_tasks([run for run in awaited if run.run_id and missed[run]])
    for task in (*failed, *sorted(unfinished, key=precedence), *unmade):
        if deadline := missed[task.run].pop(task.task_id, None):  # a mapped or looped task is late as a whole
            sentence = _sentence(f"Not done by {deadline}", rule, facts, task.run, task)
            found = task_violation(
                facts, replace(task, map_index=-1, iteration=None), _subject(task.run), sentence
            )
            yield _as_failed(found, _failed_at(task) or facts.now) if has_failed(task) else found


def runs_to_remember(rule: Rule, facts: DeadlineFacts) -> list[Run]:
    """Returns the runs whose logged failures this rule may still need."""
    still_open = [run for run in _logged_runs(rule, facts) if run.state not in FINISHED]
    if rule.when == "dag_late":
        return still_open + _failed_runs(rule, facts)
    return still_open + [task.run for task in _failed_tasks(rule, facts)]


def _logged_runs(rule: Rule, facts: DeadlineFacts) -> list[Run]:
    runs = (run for run in facts.failed_runs.runs if run.run_type != "backfill")
    return [run for run in runs if run.dag_id in facts.resumed_at and may_match(rule, "dag_id", run.dag_id)]


def _failed_runs(rule: Rule, facts: DeadlineFacts) -> list[Run]:
    """Returns the failed runs with no later success."""
    failed = (run for run in _logged_runs(rule, facts) if run.state == "failed")
    return [run for run in failed if not facts.failed_runs.later_success(run)]


def _failed_tasks(rule: Rule, facts: DeadlineFacts) -> list[Task]:
    """Returns the failed tasks with no later success. Their own run may be open, or have succeeded."""
    task_ids = {run.dag_id: set(facts.dags[run.dag_id].task_ids) for run in _logged_runs(rule, facts)}
    return [
        task
        for run in _logged_runs(rule, facts)
        for task in facts.failed_runs.failed_tasks(run)
        if task.task_id in task_ids[run.dag_id]
        and may_match(rule, "task_id", task.task_id)
        and not facts.failed_runs.later_success(run, task.task_id)
    ]


def _missed_by_task(rule: Rule, run: Run, facts: DeadlineFacts) -> dict[str, str]:
    if not rule.condition.own_sla:
        deadline = missed_deadline(rule.condition, run, facts)
        tasks = facts.dags[run.dag_id].task_ids
        return {id_: deadline for id_ in tasks if may_match(rule, "task_id", id_)} if deadline else {}
    slas = facts.slas(run.dag_id).items()
    deadlines = {id_: missed_deadline(rule.condition.with_limit(sla), run, facts) for id_, sla in slas}
    return {id_: deadline for id_, deadline in deadlines.items() if deadline}


def _subject(run: Run) -> tuple[object, ...]:
    """Identifies a run. A scheduled one goes by its due time, which is known before Airflow creates it."""
    return (run.run_id,) if run.run_id and run.run_type != "scheduled" else (run.due_at,)


def _as_failed(found: Violation, at: datetime) -> Violation:
    return found._replace(event=replace(found.event, context=Context(failed_at=at)))


def _failed_at(task: Task) -> datetime | None:
    return task.ended_at if task.state == "failed" else task.run.ended_at


# When it stops being late


def _run_ending(occurrence: Event, facts: DeadlineFacts) -> OccurrenceEnd | None:
    run = facts.run_of(occurrence)
    if run is None or run.state != "failed":
        return run_ending(occurrence, facts)
    later = facts.failed_runs.later_success(run)
    return _ending_by(later, run.ended_at) if later else None


def _task_ending(occurrence: Event, facts: DeadlineFacts) -> OccurrenceEnd | None:
    task = _task_of(occurrence, facts)
    if task is None or not has_failed(task):
        if task and task.state in FINISHED:
            return "success" if task.state == "success" else "skipped"
        return "skipped" if run_ending(occurrence, facts) else None
    if task.task_id not in facts.dags[occurrence.dag_id].task_ids:
        return "skipped"
    later = facts.failed_runs.later_success(task.run, task.task_id)
    if later is None:
        return None
    was_skipped = facts.failed_runs.unsuccessful_task(later, task.task_id)
    return "skipped" if was_skipped else _ending_by(later, _failed_at(task))


def _ending_by(later: Run, failed_at: datetime | None) -> OccurrenceEnd:
    """Returns how a later success ends the occurrence. It resolves it only if it followed the failure."""
    return "skipped" if later.ended_at and failed_at and later.ended_at < failed_at else "success"


def _task_of(occurrence: Event, facts: DeadlineFacts) -> Task | None:
    return min(facts.tasks_of(occurrence), key=precedence, default=None)


# What the message says


def _current_sentence(rule: Rule, occurrence: Event, facts: DeadlineFacts) -> str | None:
    run, task = facts.run_of(occurrence), _task_of(occurrence, facts) if occurrence.task_id else None
    missed, _, status = (occurrence.error or "").partition("; ")
    if run is None and not occurrence.run_id:
        run = Run(dag_id=occurrence.dag_id, run_id="", run_at=occurrence.run_at, due_at=occurrence.run_at)
    elif run is None or (occurrence.task_id and task is None):
        return None
    if task and task.state in WAITING and status == f"{_RUNNING}.":
        return None  # a sensor is queued again for each poke
    return _sentence(missed, rule, facts, run, task)


def _sentence(missed: str, rule: Rule, facts: DeadlineFacts, run: Run, task: Task | None = None) -> str:
    def at(moment: datetime | None) -> str:
        if moment is None:
            return ""
        local = moment.astimezone(rule.condition.zone)
        is_same_day = f"{local:%Y-%m-%d}" in missed
        return f" at {local:%H:%M}" if is_same_day else f" at {time_text(moment, rule.condition.zone)}"

    def failed(who: str, moment: datetime | None, task_id: str | None) -> str:
        error = facts.failed_runs.error(run, task_id)
        return f"{who} failed{at(moment)}" + (f": {error}" if error else ".")

    state, ended_at = (task.state, task.ended_at) if task else (run.state, run.ended_at)
    if state == "failed":
        status = failed("it", ended_at, task.task_id if task else None)
    elif state == "upstream_failed":
        status = "a task upstream of it failed."
    elif task and has_failed(task):
        status = failed("its run", run.ended_at, None)
    elif state == "success":
        status = f"it succeeded{at(ended_at)}."
    elif not run.run_id and any(each.lacks_assets for each in facts.schedules([run.dag_id]).values()):
        status = "it is waiting for its assets."
    else:
        status = _STATUSES.get(state, f"it is {state}") + "."
    return f"{missed}; {status}"


def _past_sentence(sentence: str) -> str:
    missed, _, status = sentence.partition("; ")
    for present, past in (("it is ", "it was "), ("it has ", "it had ")):
        if status.startswith(present):
            return f"{missed}; {past}{status.removeprefix(present)}"
    return sentence


_RUNS = KindEvaluator(_late_runs, _run_ending, _current_sentence, _past_sentence)
_TASKS = KindEvaluator(_late_tasks, _task_ending, _current_sentence, _past_sentence)

DEFINED = (
    ConditionKind(
        name="dag_late",
        scope="dag",
        labels=labels_of("dag", "run"),
        evaluator=_RUNS,
        phrases=Phrases(
            one="is late",
            several="are late",
            past="ran late",
            opens_when="a DAG has not succeeded {deadline}",
        ),
        backtest=DeadlineBacktest(_RUNS),
        is_deadline=True,
        has_chain=True,
    ),
    ConditionKind(
        name="task_late",
        scope="task",
        labels=labels_of("dag", "run", "task"),
        evaluator=_TASKS,
        phrases=Phrases(
            one="is late",
            several="are late",
            past="ran late",
            opens_when="a task has not succeeded {deadline}",
        ),
        backtest=DeadlineBacktest(_TASKS),
        is_deadline=True,
        has_chain=True,
    ),
)
