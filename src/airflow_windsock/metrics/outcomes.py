"""Renders the metrics that count how each DAG's tasks and runs ended."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime

from sqlalchemy.engine import Connection

from airflow_windsock.config import Metrics
from airflow_windsock.metrics.exposition import Family, chunk, escaped, labelled
from airflow_windsock.metrics.render_cache import DagSeries
from airflow_windsock.model.dags import Dag
from airflow_windsock.store import counters, dags, revisions

TASKS = Family("windsock_task_outcomes_total", "counter", "Task tries that ended, by state.")
RUNS = Family("windsock_dag_run_outcomes_total", "counter", "DAG runs that ended, by state.")
TASK_DURATION = Family("windsock_task_duration_seconds", "histogram", "How long tries ran.")
RUN_DURATION = Family("windsock_dag_run_duration_seconds", "histogram", "How long runs took.")
LAST_SUCCESS = Family("windsock_dag_last_success_timestamp_seconds", "gauge", "When a run last succeeded.")
FAMILIES = (TASKS, RUNS, TASK_DURATION, RUN_DURATION, LAST_SUCCESS)

_BOUNDS = {bound: f"{bound}.0" for bound in counters.BOUNDS} | {counters.UNBOUNDED: "+Inf"}

OutcomeTotals = Mapping[tuple[str, str], int]  # by task (empty for runs) and state


def series_of_dags(db: Connection, options: Metrics, dag_ids: Collection[str] | None) -> dict[str, DagSeries]:
    listed = dags.load(db, dag_ids)
    # `increase()` misses a series' first step unless it was scraped at zero before.
    totals: dict[str, dict[tuple[str, str], int]] = defaultdict(
        lambda: {("", "failed"): 0, ("", "success"): 0}
    )
    for dag in listed.values():
        totals[dag.dag_id] |= {(task_id, "failed"): 0 for task_id in dag.task_ids}
    for (dag_id, task_id, state), total in counters.outcome_totals(db, dag_ids).items():
        totals[dag_id][task_id, state] = total
    buckets = counters.duration_buckets(db, dag_ids)
    successes = counters.last_successes(db, dag_ids)

    written = {}
    for dag_id in totals.keys() - (revisions.removed(db) - listed.keys()):
        labels = labelled(_labels(listed.get(dag_id) or Dag(dag_id), options.tag_labels))
        of_tasks = _by_task if options.task_labels else _by_state
        lines = (
            of_tasks(labels, totals[dag_id]),
            _runs(labels, totals[dag_id]),
            _histogram(TASK_DURATION, labels, buckets.get(("task", dag_id))),
            _histogram(RUN_DURATION, labels, buckets.get(("dag", dag_id))),
            _last_success(labels, successes.get(dag_id)),
        )
        written[dag_id] = DagSeries(labels, [chunk(each) for each in lines])
    return written


def _labels(dag: Dag, from_tags: Collection[str]) -> dict[str, str]:
    """Returns a DAG's labels. The tag team:data or team=data gives team="data"; team gives team="true"."""
    values = defaultdict(set)
    for tag in dag.tags if from_tags else ():
        key, *value = re.split("[:=]", tag, maxsplit=1)
        values[re.sub("[^a-z0-9]", "_", key.strip().lower())].add(value[0].strip() if value else "true")
    joined = {name: ",".join(sorted(values[name] - {""})) for name in from_tags}
    return {"dag_id": dag.dag_id} | {name: value for name, value in joined.items() if value}


def _by_task(labels: str, totals: OutcomeTotals) -> list[str]:
    return [
        f'{TASKS.name}{{{labels},state="{state}",task_id="{escaped(task_id)}"}} {total}.0\n'
        for (task_id, state), total in sorted(totals.items())
        if task_id
    ]


def _by_state(labels: str, totals: OutcomeTotals) -> list[str]:
    sums: Counter[str] = Counter()
    for (task_id, state), total in totals.items():
        if task_id:
            sums[state] += total
    return [TASKS.line(f'{labels},state="{state}"', total) for state, total in sorted(sums.items())]


def _runs(labels: str, totals: OutcomeTotals) -> list[str]:
    of_runs = sorted((state, total) for (task_id, state), total in totals.items() if not task_id)
    return [RUNS.line(f'{labels},state="{state}"', total) for state, total in of_runs]


def _histogram(family: Family, labels: str, buckets: Mapping[int, tuple[int, float]] | None) -> Iterator[str]:
    if not buckets:
        return
    count, seconds = 0, 0.0
    for bound, le in _BOUNDS.items():
        if bound in buckets:
            count, seconds = count + buckets[bound][0], seconds + buckets[bound][1]
        yield f'{family.name}_bucket{{{labels},le="{le}"}} {count}.0\n'
    yield f"{family.name}_count{{{labels}}} {count}.0\n{family.name}_sum{{{labels}}} {seconds}\n"


def _last_success(labels: str, at: datetime | None) -> list[str]:
    return [LAST_SUCCESS.line(labels, at.timestamp())] if at else []
