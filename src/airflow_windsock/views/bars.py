"""Counts outcomes in each step of a period, for the charts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from airflow_windsock.store.queries.charts import StepCount


@dataclass(frozen=True, kw_only=True)
class Bar:
    starts_at: datetime
    tasks_failed: int  # with no retry left
    tasks_retried: int
    runs_failed: int


@dataclass(frozen=True, kw_only=True)
class DagBar(Bar):
    runs_succeeded: int


def dag_bars(starts: Sequence[datetime], counts: Iterable[StepCount]) -> list[DagBar]:
    totals = Counter({count[:3]: count.total for count in counts})
    return [
        DagBar(
            starts_at=start,
            tasks_failed=totals[step, "task", "failed"],
            tasks_retried=totals[step, "task", "retry"],
            runs_failed=totals[step, "dag", "failed"],
            runs_succeeded=totals[step, "dag", "success"],
        )
        for step, start in enumerate(starts)
    ]


def failure_bars(starts: Sequence[datetime], counts: Iterable[StepCount]) -> list[Bar]:
    return [
        Bar(
            starts_at=bar.starts_at,
            tasks_failed=bar.tasks_failed,
            tasks_retried=bar.tasks_retried,
            runs_failed=bar.runs_failed,
        )
        for bar in dag_bars(starts, counts)
    ]
