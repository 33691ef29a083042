"""What every check is made of."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, Literal, NamedTuple

from airflow_windsock.alerts.conditions.facts import Run, RunFacts, Task
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.base.plurals import counted
from airflow_windsock.model.events import Event, Label, task_labels

OccurrenceEnd = Literal["success", "skipped"]  # recovered, or no longer applies


class Violation(NamedTuple):
    subject: tuple[object, ...]  # the same for as long as it is the same trouble
    event: Event


def violation(facts: RunFacts, subject: tuple[object, ...], sentence: str, **labels: Any) -> Violation:
    event = Event(kind="condition", state="failed", dag_id="", run_id="", at=facts.now, run_at=facts.now)
    return Violation(subject, replace(event, error=sentence, **labels))


def of_dags(facts: RunFacts, dag_ids: Iterable[str]) -> dict[str, Any]:
    """The labels that something takes from the DAGs that it belongs to."""
    dags = [facts.dags[dag_id] for dag_id in dag_ids if dag_id in facts.dags]
    return {
        "owners": tuple(sorted({owner for dag in dags for owner in dag.owners})),
        "tags": tuple(sorted({tag for dag in dags for tag in dag.tags})),
    }


def run_violation(facts: RunFacts, run: Run, subject: tuple[object, ...], sentence: str) -> Violation:
    labels = {"dag_id": run.dag_id, "run_id": run.run_id, "run_at": run.run_at, "run_type": run.run_type}
    return violation(facts, (run.dag_id, *subject), sentence, **labels, **of_dags(facts, [run.dag_id]))


def task_violation(facts: RunFacts, task: Task, subject: tuple[object, ...], sentence: str) -> Violation:
    found = run_violation(facts, task.run, (task.task_id, *subject), sentence)
    event = replace(
        found.event,
        map_index=task.map_index,
        iteration=task.iteration,
        attempt=task.attempt,
        **task_labels(task),
    )
    return found._replace(event=event)


def may_match(rule: Rule, label: Label, value: str) -> bool:
    """Spares reading facts about what the rule's `match` would leave out anyway."""
    return rule.match is None or rule.match.allows(label, value)


def elapsed(facts: RunFacts, dag_id: str, since: datetime) -> timedelta:
    """Nothing moves on while a DAG is paused, so the time runs from no earlier than when it resumed."""
    return facts.now - max(since, facts.resumed_at.get(dag_id, facts.now))


def run_ending(occurrence: Event, facts: RunFacts) -> OccurrenceEnd | None:
    run = facts.run_of(occurrence)
    if run is None:
        is_still_expected = not occurrence.run_id and facts.schedules([occurrence.dag_id])
        return None if is_still_expected else "skipped"
    if run.state == "success":
        return "success"
    return "skipped" if run.state == "failed" else None


def try_key(task: Task) -> tuple[object, ...]:
    """What tells a try from the others of its task, as a trouble's subject."""
    key = (task.run.run_id, task.map_index, task.attempt)
    return (*key, task.iteration.region_id, task.iteration.region_index) if task.iteration else key


def try_of(occurrence: Event, facts: RunFacts) -> Task | None:
    """The very try that a spell is about, unless it has been retried, cleared or removed."""
    own = (occurrence.map_index, occurrence.iteration, occurrence.attempt)
    return next(
        (
            task
            for task in facts.tasks_of(occurrence)
            if (task.map_index, task.iteration, task.attempt) == own
        ),
        None,
    )


def spoken(duration: timedelta) -> str:
    """Such as "26 hours" or "1 hour 30 minutes"."""
    seconds = max(int(duration.total_seconds()), 0)
    days, seconds = divmod(seconds, 86400) if seconds >= 2 * 86400 else (0, seconds)
    amounts = [
        (days, "day"),
        (seconds // 3600, "hour"),
        (seconds // 60 % 60, "minute"),
        (seconds % 60, "second"),
    ]
    largest = next((index for index, (amount, _) in enumerate(amounts) if amount), 3)
    shown = amounts[largest : largest + (1 if 600 <= seconds < 3600 and not days else 2)]
    return " ".join(counted(amount, unit) for amount, unit in shown if amount) or "0 seconds"


def dated(moment: datetime, zone: tzinfo = timezone.utc) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M} {zone}"
