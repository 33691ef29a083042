"""A trigger has to be in a module that the triggerer can import, which a DAG file is not."""

from airflow.triggers.base import BaseTrigger, TaskFailedEvent


class FailingTrigger(BaseTrigger):
    def serialize(self):
        return "failing_trigger.FailingTrigger", {}

    async def run(self):
        yield TaskFailedEvent()


class RaisingTrigger(BaseTrigger):
    def serialize(self):
        return "failing_trigger.RaisingTrigger", {}

    async def run(self):
        raise LookupError("unknown job state PARKED")
        yield
