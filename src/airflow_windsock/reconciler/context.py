"""Adds context to a failure: its link, its last success, and the tasks that it blocks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from airflow_windsock.host.db import runs, tries
from airflow_windsock.host.db.graphs import Graph, Graphs
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.urls import Pages
from airflow_windsock.model.events import Event

_STOPPED_BY_ANY = {"all_success", "all_skipped", "none_failed", "none_failed_min_one_success"}
_STOPPED_BY_ALL = {"one_success", "all_done_min_one_success"}
InstanceKey = tuple[str, str, int]  # DAG, task ("" for a run) and map index


def describe(reading: Reading, graphs: Graphs, pages: Pages, events: Sequence[Event]) -> list[Event]:
    failures = [event for event in events if event.is_failure]
    by_dag = graphs.latest(reading, {event.dag_id for event in failures if event.kind == "task"})
    successes = _last_successes(reading, failures, max(event.at for event in failures))
    blocks: dict[tuple[str, str], tuple[str, ...]] = {}

    def described(event: Event) -> Event:
        success = successes.get(_instance_key(event))
        if success and success >= event.at:  # resolved already, as after an outage
            success = _last_successes(reading, [event], event.at).get(_instance_key(event))
        context = replace(event.context, last_success_at=success)
        run = (event.dag_id, event.run_id, event.run_at)
        if event.task_id is None:
            return replace(event, context=replace(context, url=pages.run(*run)))
        task = (event.dag_id, event.task_id)
        if event.state == "failed":
            if task not in blocks:
                blocks[task] = blocked(by_dag.get(event.dag_id, Graph()), event.task_id)
            context = replace(context, blocked=blocks[task])
        url = pages.log(*run, event.task_id, event.map_index, event.attempt, event.iteration)
        return replace(event, context=replace(context, url=url))

    return [described(event) if event.is_failure else event for event in events]


def blocked(graph: Graph, failed: str) -> tuple[str, ...]:
    """Return the tasks that cannot run because this one failed, nearest first."""
    upstream = defaultdict(set)
    for task, followers in graph.downstream.items():
        for follower in followers:
            upstream[follower].add(task)
    stopped, queue = {failed}, [failed]
    for task in queue:
        for follower in sorted(set(graph.downstream.get(task, ())) - stopped):
            rule = graph.trigger_rules.get(follower, "all_success")
            if rule in _STOPPED_BY_ANY or (rule in _STOPPED_BY_ALL and upstream[follower] <= stopped):
                stopped.add(follower)
                queue.append(follower)
    return tuple(queue[1:])


def _instance_key(event: Event) -> InstanceKey:
    return event.dag_id, event.task_id or "", event.map_index


def _last_successes(
    reading: Reading, events: Sequence[Event], before: datetime
) -> dict[InstanceKey, datetime]:
    of_tasks = tries.last_successes(reading, {_instance_key(e) for e in events if e.kind == "task"}, before)
    of_runs = runs.last_successes(reading, {e.dag_id for e in events if e.kind == "dag"}, before)
    return of_tasks | {(dag_id, "", -1): at for dag_id, at in of_runs.items()}
