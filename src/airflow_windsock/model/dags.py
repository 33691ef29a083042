"""What Windsock knows of a DAG, apart from its outcomes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dag:
    dag_id: str
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    task_ids: tuple[str, ...] = ()
    paused: bool = False

    def values(self, label: str) -> tuple[str, ...]:
        """Of one of the labels that its events take from it."""
        return {"dag_id": (self.dag_id,), "owner": self.owners, "tag": self.tags}[label]
