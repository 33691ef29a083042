"""A report waits for a model, which an ingest DAG starts. The ingest fails on every other try."""

import os
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from airflow_windsock.host.sdk import (
    DAG,
    DeltaDataIntervalTimetable,
    ExternalTaskSensor,
    TriggerDagRunOperator,
    task,
)

EVERY = timedelta(minutes=4)
# The demo copies this file as it starts the scheduler. The first runs are due then, and so are not late yet.
START = datetime.fromtimestamp(int(Path(__file__).stat().st_ctime), timezone.utc) - EVERY


def link(dag_id: str, owner: str, *, is_timed: bool) -> Any:
    schedule = DeltaDataIntervalTimetable(EVERY) if is_timed else None
    defaults = {"owner": owner}
    return DAG(
        dag_id, schedule=schedule, start_date=START, catchup=False, tags=["chain"], default_args=defaults
    )


def pull() -> None:
    has_failed = Path(os.environ["AIRFLOW_HOME"], "pull.failed")
    if not has_failed.exists():
        has_failed.touch()
        raise ConnectionError("the vendor's server hung up")
    has_failed.unlink()


def build() -> None:
    print("built 14 tables")


def send() -> None:
    print("the report is out")


with link("ingest_eu", "ingest", is_timed=True):
    start = TriggerDagRunOperator(task_id="start", trigger_dag_id="dbt_eu", logical_date="{{ logical_date }}")
    task(pull)() >> start

with link("dbt_eu", "analytics", is_timed=False):
    task(build)()

with link("finance_report", "finance", is_timed=True):
    wait = ExternalTaskSensor(
        task_id="wait",
        external_dag_id="dbt_eu",
        mode="reschedule",
        poke_interval=15,
        timeout=EVERY.total_seconds(),
    )
    wait >> task(send)()
