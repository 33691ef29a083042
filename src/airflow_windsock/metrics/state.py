"""The gauges of Airflow's own state, from the sample that the engine last stored."""

from collections.abc import Iterator
from datetime import datetime

from prometheus_client.core import Metric
from sqlalchemy.engine import Connection

from airflow_windsock.metrics.health import gauge
from airflow_windsock.store.spells import SAMPLE, Sample


def families(db: Connection, now: datetime) -> Iterator[Metric]:
    sample = SAMPLE.get(db) or Sample()
    yield gauge(
        "windsock_dag_run_age_seconds",
        "For how long a DAG's oldest running run has been going.",
        ["dag_id"],
        {(dag_id,): max((now - at).total_seconds(), 0) for dag_id, at in sample.running_since.items()},
    )
