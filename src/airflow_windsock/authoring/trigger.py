"""Does the sensor's waiting in Airflow's triggerer."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_windsock.authoring.errors import WindsockError
from airflow_windsock.authoring.hook import WindsockHook
from airflow_windsock.authoring.upstream import obstacle

# Threads apart from the loop's shared ones: an API that hangs must not hold up other triggers.
_THREADS = ThreadPoolExecutor(4, "windsock-trigger")


class NoOpenAlertTrigger(BaseTrigger):  # type: ignore[misc]
    """Airflow stores these arguments, so they name the Connection and hold nothing of it."""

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
        hook, notified = WindsockHook(self.windsock_conn_id), None
        # Unlike asyncio's own, asgiref's threads let Airflow 3 fetch the Connection through this loop.
        look = sync_to_async(self._obstacle, thread_sensitive=False, executor=_THREADS)
        try:
            while reason := await look(hook):
                if reason != notified:
                    self.log.info("Waiting. %s", notified := reason)
                await asyncio.sleep(self.poke_interval)
        except WindsockError as error:
            yield TriggerEvent({"error": str(error)})
        else:
            yield TriggerEvent({"error": None})

    def _obstacle(self, hook: WindsockHook) -> str | None:
        try:
            hook.get_conn()
        except Exception as error:
            # The sensor has just read it, and Airflow also reports an outage as a missing Connection.
            cause = error if isinstance(error, WindsockError) else type(error).__name__
            return f"The triggerer cannot read the Connection {self.windsock_conn_id}: {cause}"
        return obstacle(hook, self.external_dag_id, self.external_task_id, self.min_severity)
