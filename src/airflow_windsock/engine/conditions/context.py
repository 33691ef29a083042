"""What a condition's message adds to its event: a link to Airflow's page, and the last success."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.host.db import runs, tries
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.urls import Pages
from airflow_windsock.model.events import Context, Event

_LINKS_TO_LOG = {name for name, kind in KINDS.items() if kind.links_to_log}


def with_context(reading: Reading, base_url: str, events: Sequence[Event], now: datetime) -> list[Event]:
    pages = reading.pages(base_url)
    tasks = {(each.dag_id, each.task_id, each.map_index) for each in events if each.task_id}
    dag_ids = {each.dag_id for each in events if each.dag_id and not each.task_id}
    of_tasks = tries.last_successes(reading, tasks, now)
    of_dags = runs.last_successes(reading, dag_ids, now)

    def context(event: Event) -> Context:
        task = (event.dag_id, event.task_id or "", event.map_index)
        success = of_tasks.get(task) if event.task_id else of_dags.get(event.dag_id)
        return replace(event.context, url=_page(pages, event), last_success_at=success)

    return [replace(event, context=context(event)) for event in events]


def _page(pages: Pages, event: Event) -> str:
    if event.run_id and event.task_id and event.error_type in _LINKS_TO_LOG:
        return pages.log(
            event.dag_id,
            event.run_id,
            event.run_at,
            event.task_id,
            event.map_index,
            event.attempt,
            event.iteration,
        )
    if event.run_id:
        return pages.run(event.dag_id, event.run_id, event.run_at)
    if event.dag_id:
        return pages.dag(event.dag_id)
    return pages.assets() if event.asset else f"{pages.base_url}/"
