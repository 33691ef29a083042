"""What Windsock knows of a DAG, apart from its outcomes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dag:
    dag_id: str
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    task_ids: tuple[str, ...] = ()
    paused: bool = False
