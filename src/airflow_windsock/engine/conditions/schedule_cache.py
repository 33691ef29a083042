"""`ScheduleCache` avoids reading a schedule again while its DAG waits for its next run, as most DAGs do."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.alerts.conditions.facts import Schedule
from airflow_windsock.host.db.graphs import Graph
from airflow_windsock.host.db.schedules import Plan


class ScheduleInputs(NamedTuple):
    """The inputs of a schedule, apart from the DAG's runs. Creating a run changes the plan."""

    graph: Graph | None
    plan: Plan
    due_from: datetime


class ScheduleCache:
    def __init__(self) -> None:
        self._known: dict[str, tuple[ScheduleInputs, Schedule]] = {}

    def schedules(
        self,
        wanted: Mapping[str, ScheduleInputs],
        now: datetime,
        read: Callable[[Mapping[str, datetime]], dict[str, Schedule]],
    ) -> dict[str, Schedule]:
        """Returns the schedules, reading only those whose next run is due or whose inputs have changed."""
        self._known = {id_: known for id_, known in self._known.items() if _is_ahead(known[1], now)}
        kept = {id_: schedule for id_, (was, schedule) in self._known.items() if wanted.get(id_) == was}
        found = read({id_: inputs.due_from for id_, inputs in wanted.items() if id_ not in kept})
        self._known |= {id_: (wanted[id_], each) for id_, each in found.items() if _is_ahead(each, now)}
        return kept | found


def _is_ahead(schedule: Schedule, now: datetime) -> bool:
    return not schedule.on_assets and schedule.next_due_at is not None and schedule.next_due_at > now
