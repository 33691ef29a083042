"""An executor whose queue no worker serves. Under the local one, a queued task never times out."""

from airflow.executors.base_executor import BaseExecutor


class UnservedExecutor(BaseExecutor):
    def heartbeat(self):
        pass

    def revoke_task(self, *, ti):
        self.queued_tasks.pop(ti.key, None)

    def end(self):
        pass

    def terminate(self):
        pass
