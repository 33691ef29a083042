"""Looks back from a task that is late through no fault of its own, for the task that lost the time."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from airflow_windsock.alerts.dependencies.durations import SLOW
from airflow_windsock.alerts.dependencies.graph import DependencyGraph, TaskRef
from airflow_windsock.alerts.dependencies.state import DagState, RunState
from airflow_windsock.model.chains import ChainStep

LEAST_OVERRUN = timedelta(minutes=1)
LONGEST_GAP = timedelta(minutes=10)  # a task that started longer after another's end was not waiting for it


def earlier_delay(
    graph: DependencyGraph, dags: Mapping[str, DagState], step: ChainStep, now: datetime
) -> ChainStep | None:
    """Of the finished tasks that led up to this step, the one that overran most, if by more than it has."""
    run = next((run for run in dags[step.dag_id].runs if run.run_id == step.run_id), None)
    if run is None or step.task_id is None:
        return None
    since = step.since or now
    most, found = LEAST_OVERRUN, None
    if step.state in ("slow", "running") and step.usual is not None:
        most = max(most, now - since - step.usual)
    for each in _led_up_to(graph, dags, run, step.task_id, since):
        if each.took and each.usual and each.took > each.usual * SLOW and each.took - each.usual > most:
            most, found = each.took - each.usual, each
    return found


def _led_up_to(
    graph: DependencyGraph, dags: Mapping[str, DagState], run: RunState, task_id: str, until: datetime
) -> Iterator[ChainStep]:
    """The task that this one waited for longest, then the one that that waited for, and so on."""
    seen = {(run, task_id)}
    while True:
        ends = {
            (other, id_): task.since
            for other, id_ in _awaited(graph, dags, run, task_id)
            if (task := other.task(id_)).state == "success" and (other, id_) not in seen
            if task.since and until - LONGEST_GAP <= task.since <= until
        }
        if not ends:
            return
        run, task_id = last = max(ends, key=ends.__getitem__)
        seen.add(last)
        until, took = ends[last], run.task(task_id).took
        if task_id not in graph.links[run.dag_id].sensors:  # whose own time is that of what it waited for
            until -= took or timedelta()
            usual = dags[run.dag_id].usual.get(task_id)
            yield ChainStep(run.dag_id, run.run_id, task_id, "was_slow", until, usual, took=took)


def _awaited(
    graph: DependencyGraph, dags: Mapping[str, DagState], run: RunState, task_id: str
) -> list[tuple[RunState, str]]:
    links = graph.links[run.dag_id]
    parents = links.upstream.get(task_id, ())
    others = [] if parents else graph.started_by(run.dag_id)
    if (sensor := links.sensors.get(task_id)) and sensor.dag_id in graph.links:
        task_ids = sensor.task_ids or graph.links[sensor.dag_id].upstream
        others += [TaskRef(sensor.dag_id, id_) for id_ in task_ids]
    elsewhere = [(other, id_) for dag_id, id_ in others if dag_id in dags for other in dags[dag_id].runs]
    return [(run, parent) for parent in parents] + elsewhere
