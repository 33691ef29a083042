"""Asks Airflow to clear a run's failed tasks, so that they run again."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from airflow_windsock.host.version import airflow_version
from airflow_windsock.host.web.rest import RestAnswer, RestPost


@dataclass(frozen=True)
class ClearedInstance:
    """A task instance that Airflow has cleared, or would clear."""

    dag_id: str  # another DAG's, behind an ExternalTaskMarker
    task_id: str
    map_index: int | None = None  # Airflow 2 does not say
    iteration: int | None = None
    state: str | None = None  # in a dry run; Airflow 2 does not say


class ClearRefusedError(Exception):
    """Airflow did not clear the run. `detail` is its own explanation, which may be empty."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail


def clear_failed(
    post: RestPost, dag_id: str, run_id: str, task_ids: Collection[str] | None, *, dry_run: bool
) -> list[ClearedInstance]:
    """Clear what has failed of these tasks and of those downstream. None stands for all of the run's."""
    answer = post(f"/dags/{dag_id}/clearTaskInstances", _request(run_id, task_ids, dry_run))
    if answer.status != 200:
        raise ClearRefusedError(answer.status, _detail(answer))
    return [_instance(each) for each in json.loads(answer.text)["task_instances"]]


def _request(run_id: str, task_ids: Collection[str] | None, dry_run: bool) -> dict[str, Any]:
    body: dict[str, Any] = {
        "dag_run_id": run_id,
        "dry_run": dry_run,
        "only_failed": True,  # which includes upstream_failed
        "include_downstream": True,
        "reset_dag_runs": True,  # or a failed run would stay failed, and nothing would run
    }
    if task_ids is not None:
        body["task_ids"] = sorted(task_ids)  # without map indexes, which Airflow 2 refuses and 3.0 ignores
    if airflow_version() >= (3, 4):
        body["keep_task_state"] = True  # to resume from a checkpoint, as in earlier versions
    return body


def _instance(fields: Mapping[str, Any]) -> ClearedInstance:
    iteration = (fields.get("loop_iteration") or {}).get("iteration")
    return ClearedInstance(
        fields["dag_id"], fields["task_id"], fields.get("map_index"), iteration, fields.get("state")
    )


def _detail(answer: RestAnswer) -> str:
    try:
        problem = json.loads(answer.text)
    except ValueError:  # a server error's page
        return ""
    return str(problem.get("detail") or problem.get("title") or "")
