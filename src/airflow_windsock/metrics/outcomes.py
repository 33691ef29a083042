"""The metrics of Airflow's tasks and runs."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy.engine import Connection

from airflow_windsock.store import counters, dags


def families(db: Connection) -> Iterator[Metric]:
    # `increase()` misses a series' first step unless it was scraped at zero before.
    totals = {
        (dag.dag_id, task_id, "failed"): 0
        for dag in dags.load(db).values()
        for task_id in ("", *dag.task_ids)
    }
    totals |= counters.outcome_totals(db)
    tasks = CounterMetricFamily(
        "windsock_task_outcomes", "Task tries that ended, by state.", labels=["dag_id", "task_id", "state"]
    )
    runs = CounterMetricFamily(
        "windsock_dag_run_outcomes", "DAG runs that ended, by state.", labels=["dag_id", "state"]
    )
    for (dag_id, task_id, state), total in sorted(totals.items()):
        if task_id:
            tasks.add_metric([dag_id, task_id, state], total)
        else:
            runs.add_metric([dag_id, state], total)
    yield from (tasks, runs)

    histograms = {
        "task": HistogramMetricFamily(
            "windsock_task_duration_seconds", "How long tries ran.", labels=["dag_id"]
        ),
        "dag": HistogramMetricFamily(
            "windsock_dag_run_duration_seconds", "How long runs took.", labels=["dag_id"]
        ),
    }
    bounds = {bound: f"{bound}.0" for bound in counters.BOUNDS} | {counters.UNBOUNDED: "+Inf"}
    for (kind, dag_id), buckets in sorted(counters.duration_buckets(db).items()):
        counts = accumulate(buckets.get(bound, (0, 0))[0] for bound in bounds)
        seconds = sum(seconds for _, seconds in buckets.values())
        histograms[kind].add_metric([dag_id], list(zip(bounds.values(), counts, strict=True)), seconds)
    yield from histograms.values()
