"""Provides the sensor that waits until an upstream DAG has no open alert."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow_windsock.authoring.errors import WindsockError
from airflow_windsock.authoring.hook import DEFAULT_CONN_ID, WindsockHook
from airflow_windsock.authoring.upstream import SEVERITIES, reason_to_wait
from airflow_windsock.host.base_classes import BaseSensorOperator
from airflow_windsock.host.settings import option

SensorContext = Mapping[str, Any]


class NoOpenAlertSensor(BaseSensorOperator):  # type: ignore[misc]
    """Succeeds once Windsock is up to date, knows the DAG, and has no open alert for it, silenced or not."""

    template_fields = ("external_dag_id", "external_task_id", "windsock_conn_id")

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        min_severity: str = "info",
        deferrable: bool | None = None,
        windsock_conn_id: str = DEFAULT_CONN_ID,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min_severity not in SEVERITIES:
            raise ValueError(f"min_severity is one of {', '.join(SEVERITIES)}, not {min_severity!r}.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.min_severity = min_severity
        self.deferrable = _defers_by_default() if deferrable is None else deferrable
        self.windsock_conn_id = windsock_conn_id

    @cached_property
    def hook(self) -> WindsockHook:
        return WindsockHook(self.windsock_conn_id)

    def poke(self, context: SensorContext) -> bool:
        if not self.external_dag_id:  # the API would take that for every DAG
            raise ValueError("external_dag_id is empty.")
        reason = reason_to_wait(
            self.hook, self.external_dag_id, self.external_task_id or None, self.min_severity
        )
        if reason:
            self.log.info("Waiting. %s", reason)
        return reason is None

    def execute(self, context: SensorContext) -> None:
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            from airflow_windsock.authoring.trigger import NoOpenAlertTrigger

            trigger = NoOpenAlertTrigger(
                external_dag_id=self.external_dag_id,
                external_task_id=self.external_task_id or None,
                min_severity=self.min_severity,
                windsock_conn_id=self.windsock_conn_id,
                poke_interval=self.poke_interval,
            )
            self.defer(
                trigger=trigger, method_name="execute_complete", timeout=timedelta(seconds=self.timeout)
            )

    def execute_complete(self, context: SensorContext, event: Mapping[str, Any]) -> None:
        if event["error"]:
            raise WindsockError(event["error"])


def _defers_by_default() -> bool:
    return (option("operators", "default_deferrable") or "").strip().lower() in ("true", "t", "1")
