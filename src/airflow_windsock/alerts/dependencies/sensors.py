"""Which run, and which of its tasks, an `ExternalTaskSensor` waits for."""

from datetime import datetime

from airflow_windsock.alerts.dependencies.graph import DagLinks, SensorLink
from airflow_windsock.alerts.dependencies.state import DagState, RunState


def awaited_tasks(sensor: SensorLink, other: DagLinks) -> tuple[str, ...] | None:
    """Empty for the whole run. None if the other DAG has no such tasks, as when their ids are templates."""
    if sensor.group_id:
        return other.groups.get(sensor.group_id) or None
    return sensor.task_ids if all(task_id in other.upstream for task_id in sensor.task_ids) else None


def awaited_run(
    run: RunState, own: DagState, other: DagState, next_run: RunState, now: datetime
) -> RunState | None:
    """The run of the other DAG that a sensor in `run` waits for, which may be its `next_run`.

    Airflow serializes neither `execution_delta` nor `execution_date_fn`. So this is the run with the same
    logical date if there is one, and otherwise the last to be due no later than the sensor's own.
    """
    made = [each for each in other.runs if each is not run]
    if same := [each for each in made if run.run_at and each.run_at == run.run_at]:
        return same[-1]
    due_at = run.due_at or now
    if other is own or next_run.due_at:
        earlier = [each for each in (*made, next_run) if each.due_at and each.due_at <= due_at]
        return next((each for each in reversed(earlier) if each is not run), None)
    # With no timetable to go by, a run that began before the sensor's previous run ended has served that one.
    ends = (each.ended_at or each.due_at for each in own.runs if each.due_at and each.due_at < due_at)
    previous = max(filter(None, ends), default=None)
    unused = [each for each in made if not (previous and each.due_at and each.due_at <= previous)]
    return unused[-1] if unused else next_run
