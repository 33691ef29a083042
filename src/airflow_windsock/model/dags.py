"""Describes a DAG by its labels, its tasks and whether it is paused."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dag:
    dag_id: str
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    task_ids: tuple[str, ...] = ()
    paused: bool = False

    def values(self, label: str) -> tuple[str, ...]:
        """Returns the values of a label that events inherit from their DAG."""
        return {"dag_id": (self.dag_id,), "owner": self.owners, "tag": self.tags}[label]
