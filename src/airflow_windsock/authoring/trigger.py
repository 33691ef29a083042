"""Waits for `NoOpenAlertSensor` in Airflow's triggerer. Airflow stores this module's path: do not move it."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_windsock.authoring.errors import WindsockError
from airflow_windsock.authoring.hook import WindsockHook
from airflow_windsock.authoring.upstream import reason_to_wait

# Not the loop's shared threads: an API that hangs must not hold up other triggers.
_THREADS = ThreadPoolExecutor(4, "windsock-trigger")


class NoOpenAlertTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires when the DAG is healthy. Airflow stores the arguments, so they hold no credentials."""

    def __init__(
        self,
        external_dag_id: str,
        external_task_id: str | None,
        min_severity: str,
        windsock_conn_id: str,
        poke_interval: float,
    ) -> None:
        super().__init__()
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.min_severity = min_severity
        self.windsock_conn_id = windsock_conn_id
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("external_dag_id", "external_task_id", "min_severity", "windsock_conn_id", "poke_interval")
        return f"{__name__}.NoOpenAlertTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[Any]:
        hook, logged = WindsockHook(self.windsock_conn_id), None
        # Unlike asyncio's own, asgiref's threads let Airflow 3 fetch the Connection through this loop.
        poll = sync_to_async(self._reason_to_wait, thread_sensitive=False, executor=_THREADS)
        try:
            while reason := await poll(hook):
                if reason != logged:
                    self.log.info("Waiting. %s", logged := reason)
                await asyncio.sleep(self.poke_interval)
        except WindsockError as error:
            yield TriggerEvent({"error": str(error)})
        else:
            yield TriggerEvent({"error": None})

    def _reason_to_wait(self, hook: WindsockHook) -> str | None:
        try:
            hook.get_conn()
        except Exception as error:
            # The sensor has just read it, and Airflow also reports an outage as a missing Connection.
            cause = error if isinstance(error, WindsockError) else type(error).__name__
            return f"The triggerer cannot read the Connection {self.windsock_conn_id}: {cause}"
        return reason_to_wait(hook, self.external_dag_id, self.external_task_id, self.min_severity)
