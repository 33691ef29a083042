"""Builds the view of the chain from an alert's DAG to the root cause of its wait."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from airflow_windsock.model.chains import StepState
from airflow_windsock.model.events import Event


@dataclass(frozen=True, kw_only=True)
class ChainStepView:
    """A task or a run that the step before it waits for. A `hidden` step names no DAG."""

    dag_id: str | None
    run_id: str | None  # None for a run that Airflow has not made yet
    task_id: str | None
    state: StepState
    since: datetime | None
    usual_seconds: float | None
    took_seconds: float | None
    pool: str | None
    asset: str | None
    left_out: int  # steps of a long chain that are missing before this one


@dataclass(frozen=True, kw_only=True)
class RootCauseView:
    """The owners, error and open alert of a chain's last step."""

    owners: tuple[str, ...]
    error: str | None
    alert_id: int | None
    acknowledged_by: str | None


def steps_of(event: Event) -> list[ChainStepView]:
    return [
        ChainStepView(
            dag_id=step.dag_id or None,
            run_id=step.run_id or None,
            task_id=step.task_id,
            state=step.state,
            since=step.since,
            usual_seconds=None if step.usual is None else step.usual.total_seconds(),
            took_seconds=None if step.took is None else step.took.total_seconds(),
            pool=step.pool,
            asset=step.asset,
            left_out=step.left_out,
        )
        for step in event.context.waits_for
    ]


def by_run(steps: Iterable[ChainStepView]) -> list[list[ChainStepView]]:
    """Return the steps in groups: one for each run on the way, or for each part of it around a gap."""
    groups: list[list[ChainStepView]] = []
    for step in steps:
        last = groups[-1][-1] if groups else None
        if last is None or step.left_out or (last.dag_id, last.run_id) != (step.dag_id, step.run_id):
            groups.append([])
        groups[-1].append(step)
    return groups


def root_cause_of(event: Event) -> RootCauseView | None:
    root = event.context.root_cause
    if root is None:
        return None
    return RootCauseView(
        owners=root.owners, error=root.error, alert_id=root.alert_id, acknowledged_by=root.acknowledged_by
    )
