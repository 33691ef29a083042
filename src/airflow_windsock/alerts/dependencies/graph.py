"""The dependencies that DAG files declare, within each DAG and between them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple


class AssetRef(NamedTuple):
    """One way to refer to an asset. Airflow 2's datasets have no name."""

    by: Literal["name", "uri", "alias"]
    value: str


class AssetCombination(NamedTuple):
    """Assets joined by `&` or `|`."""

    needs: Literal["all", "any"]
    parts: tuple["AssetCondition", ...]


AssetCondition = AssetRef | AssetCombination


class TaskRef(NamedTuple):
    dag_id: str
    task_id: str


class SensorLink(NamedTuple):
    """What an `ExternalTaskSensor` waits for: some tasks, a task group, or else a whole run."""

    dag_id: str
    task_ids: tuple[str, ...] = ()
    group_id: str | None = None


class TriggerLink(NamedTuple):
    """The DAG that a `TriggerDagRunOperator` starts."""

    dag_id: str
    waits: bool = False  # for that run to end


@dataclass(frozen=True, slots=True, kw_only=True)
class DagLinks:
    """The dependencies of one DAG. Each mapping but `groups` is by task."""

    upstream: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # has every task, parents first
    leaves: tuple[str, ...] = ()  # the tasks that no other follows, which decide how a run ends
    trigger_rules: Mapping[str, str] = field(default_factory=dict)  # those other than all_success
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the tasks in each task group
    sensors: Mapping[str, SensorLink] = field(default_factory=dict)
    triggers: Mapping[str, TriggerLink] = field(default_factory=dict)
    outlets: Mapping[str, tuple[AssetRef, ...]] = field(default_factory=dict)
    assets: AssetCondition | None = None  # that the DAG is scheduled on
    needs_time_and_assets: bool = False  # otherwise either one starts a run


class DependencyGraph:
    """The links of all DAGs, indexed. `aliases` has the assets that each alias has stood for."""

    def __init__(
        self, links: Mapping[str, DagLinks], aliases: Mapping[str, Collection[AssetRef]] | None = None
    ) -> None:
        self.links = links
        self._producers: dict[AssetRef, list[TaskRef]] = defaultdict(list)
        self._triggers: dict[str, list[TaskRef]] = defaultdict(list)
        for dag_id, dag in links.items():
            for task_id, outlets in dag.outlets.items():
                named = (each.value for each in outlets if each.by == "alias")
                resolved = (asset for alias in named for asset in (aliases or {}).get(alias, ()))
                for asset in {*outlets, *resolved}:
                    self._producers[asset].append(TaskRef(dag_id, task_id))
            for task_id, trigger in dag.triggers.items():
                self._triggers[trigger.dag_id].append(TaskRef(dag_id, task_id))

    def producers(self, asset: AssetRef) -> Collection[TaskRef]:
        return self._producers.get(asset, ())

    def producers_of(self, name: str) -> list[TaskRef]:
        """The tasks that update the asset with this name or, on Airflow 2, this URI."""
        return [*(self.producers(AssetRef("name", name)) or self.producers(AssetRef("uri", name)))]

    def triggered_by(self, dag_id: str) -> Collection[TaskRef]:
        return self._triggers.get(dag_id, ())

    def started_by(self, dag_id: str) -> list[TaskRef]:
        """The tasks that update an asset in the DAG's schedule, or trigger it."""
        assets = _assets_in(self.links[dag_id].assets) if dag_id in self.links else ()
        return [*(task for asset in assets for task in self.producers(asset)), *self.triggered_by(dag_id)]

    def waits_for(self, dag_id: str) -> set[str]:
        """The DAGs one hop upstream. A link to a DAG that does not exist is left out."""
        dag = self.links.get(dag_id, DagLinks())
        direct: list[TaskRef | SensorLink | TriggerLink] = [
            *self.started_by(dag_id),
            *dag.sensors.values(),
            *(trigger for trigger in dag.triggers.values() if trigger.waits),
        ]
        return {each.dag_id for each in direct if each.dag_id in self.links}

    def with_upstream(self, dag_ids: Iterable[str]) -> set[str]:
        """These DAGs, and all that they wait for over any number of hops."""
        return self._reach(dag_ids, self.waits_for)

    def with_downstream(self, dag_ids: Iterable[str]) -> set[str]:
        """These DAGs, and all that wait for them over any number of hops."""
        return self._reach(dag_ids, lambda dag_id: self._awaited_by.get(dag_id, set()))

    @cached_property
    def _awaited_by(self) -> Mapping[str, set[str]]:
        found = defaultdict(set)
        for dag_id in self.links:
            for other in self.waits_for(dag_id):
                found[other].add(dag_id)
        return found

    def _reach(self, dag_ids: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
        found = {dag_id for dag_id in dag_ids if dag_id in self.links}
        queue = list(found)
        for dag_id in queue:
            new = neighbours(dag_id) - found
            found |= new
            queue += new
        return found


def _assets_in(condition: AssetCondition | None) -> Iterator[AssetRef]:
    if isinstance(condition, AssetCombination):
        for part in condition.parts:
            yield from _assets_in(part)
    elif condition:
        yield condition
