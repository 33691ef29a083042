"""How long the work that a DAG still has to do is expected to take, in seconds."""

from collections.abc import Mapping
from datetime import timedelta

from airflow_windsock.alerts.dependencies.graph import DagLinks

SLOW = 1.5  # times its usual duration, from which a task counts as slow
# UsualDurations are skewed: the further a task has overrun, the longer it is likely to go on.
OVERRUN = 0.75  # the share of its time as a slow task, or of its wait for a slot, that is still to come


class UsualDurations:
    """The medians of a DAG's tasks, adjusted so that its longest path takes as long as its usual run.

    A run takes longer than that path where tasks wait for the scheduler or for each other's slots, and less
    long where the path leads through a branch that is seldom taken.
    """

    def __init__(self, links: DagLinks, usual: Mapping[str, timedelta]) -> None:
        self.known = "" in usual
        self._seconds = {task_id: each.total_seconds() for task_id, each in usual.items()}
        paths: dict[str, tuple[float, int]] = {}  # the longest to each task: its seconds, and its tasks
        for task_id, parents in links.upstream.items():
            seconds, tasks = max([paths[parent] for parent in parents], default=(0.0, 0))
            paths[task_id] = (seconds + self._seconds.get(task_id, 0.0), tasks + 1)
        seconds, tasks = max(paths.values(), default=(0.0, 1))
        run = self._seconds.get("", seconds)
        self.delay = max(run - seconds, 0.0) / tasks  # before each task starts
        self._scale = run / seconds if run < seconds else 1.0

    def from_start(self, task_id: str) -> float:
        return self.delay + self._seconds.get(task_id, 0.0) * self._scale

    def left(self, task_id: str, elapsed: float) -> float:
        """Of a task that is running."""
        usual = self._seconds.get(task_id)
        return 0.0 if usual is None else max(usual - elapsed, (elapsed - usual * SLOW) * OVERRUN, 0.0)

    def is_slow(self, task_id: str, elapsed: float) -> bool:
        return task_id in self._seconds and elapsed > self._seconds[task_id] * SLOW
