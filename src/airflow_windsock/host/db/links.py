"""A DAG's dependencies, from its serialized form."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from typing import Any

from airflow_windsock.alerts.dependencies.graph import (
    AssetCombination,
    AssetCondition,
    AssetRef,
    DagLinks,
    SensorLink,
    TriggerLink,
)

Form = Mapping[str, Any]


def parse(dag: Form, downstream: Mapping[str, tuple[str, ...]], trigger_rules: Mapping[str, str]) -> DagLinks:
    """Takes the "dag" of a serialized DAG, with what its `Graph` has read of that already."""
    # Only `dag_dependencies` tells a subclass from another operator with such fields, but it lacks the ids
    # of the awaited tasks, which task has which outlet, and on Airflow 2 every mapped task.
    declared = {(each["dependency_type"], each["dependency_id"]) for each in dag.get("dag_dependencies", ())}
    sensors, triggers, outlets = {}, {}, {}
    for wrapped in dag["tasks"]:
        task = wrapped.get("__var", wrapped)
        task = {**task, **task.get("partial_kwargs", {})}
        task_id, operator = task["task_id"], task.get("task_type") or task.get("_task_type")
        is_sensor = operator == "ExternalTaskSensor" or ("sensor", task_id) in declared
        if is_sensor and (sensor := _sensor(task)):
            sensors[task_id] = sensor
        is_trigger = operator == "TriggerDagRunOperator" or ("trigger", task_id) in declared
        if is_trigger and isinstance(target := task.get("trigger_dag_id"), str):
            triggers[task_id] = TriggerLink(target, waits=task.get("wait_for_completion") is True)
        if assets := tuple(asset for outlet in _items(task.get("outlets")) for asset in _references(outlet)):
            outlets[task_id] = assets
    timetable = dag.get("timetable") or {}
    schedule = timetable.get("__var") or {}
    condition = schedule.get("asset_condition") or schedule.get("dataset_condition")
    return DagLinks(
        upstream=_parents_first(downstream),
        leaves=tuple(task_id for task_id, followers in downstream.items() if not followers),
        trigger_rules=trigger_rules,
        groups=_groups(dag.get("task_group") or dag.get("_task_group") or {}),
        sensors=sensors,
        triggers=triggers,
        outlets=outlets,
        assets=_condition(condition) if isinstance(condition, dict) else None,
        needs_time_and_assets=timetable.get("__type", "").endswith(".AssetAndTimeSchedule"),
    )


def _parents_first(downstream: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    parents: dict[str, list[str]] = {task_id: [] for task_id in downstream}
    for task_id, followers in downstream.items():
        for follower in followers:
            parents.setdefault(follower, []).append(task_id)
    return {task_id: tuple(parents[task_id]) for task_id in TopologicalSorter(parents).static_order()}


def _sensor(task: Form) -> SensorLink | None:
    dag_id, group_id = task.get("external_dag_id"), task.get("external_task_group_id")
    if not isinstance(dag_id, str):
        return None
    named = task.get("external_task_ids") or task.get("external_task_id")
    # What Airflow cannot keep as JSON, such as a set, becomes text that matches no task.
    task_ids = tuple(map(str, _items(named) or ([named] if named else ())))
    return SensorLink(dag_id, task_ids, str(group_id) if group_id else None)


def _items(value: Any) -> list[Any]:
    value = value.get("__var") if isinstance(value, dict) else value  # a tuple or a set
    return value if isinstance(value, list) else []


def _condition(form: Form) -> AssetCondition:
    if "objects" in form:
        parts = tuple(map(_condition, form["objects"]))
        return AssetCombination("all" if form["__type"].endswith("_all") else "any", parts)
    return next(_references(form), AssetCombination("any", ()))


def _references(form: Any) -> Iterator[AssetRef]:
    """The ways to refer to an asset or an alias. An outlet may also be any other object."""
    kind = form.get("__type") if isinstance(form, dict) else None
    if kind in ("asset_alias", "dataset_alias"):
        yield AssetRef("alias", form.get("__var", form)["name"])
    elif kind in ("asset", "dataset", "asset_ref"):
        fields = form.get("__var", form)
        if "name" in fields:
            yield AssetRef("name", fields["name"])
        if "uri" in fields:
            yield AssetRef("uri", fields["uri"])


def _groups(group: Form) -> dict[str, tuple[str, ...]]:
    """The tasks of each group inside this one, at any depth, by the group's full id."""
    found: dict[str, tuple[str, ...]] = {}
    for label, (kind, child) in group.get("children", {}).items():
        if kind == "taskgroup":
            found |= {label: tuple(_tasks_in(child))} | _groups(child)
    return found


def _tasks_in(group: Form) -> Iterator[str]:
    for kind, child in group["children"].values():
        yield from _tasks_in(child) if kind == "taskgroup" else [child]
