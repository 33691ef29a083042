"""These DAGs fail, and most recover on their next run. They are ordinary DAGs, with no alerting code."""

import os
import signal
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from airflow_windsock.host.sdk import DAG, task


def example(dag_id: str, owner: str, tag: str, every: timedelta) -> Any:
    start = datetime(2025, 1, 1, tzinfo=timezone.utc)
    defaults = {"owner": owner, "retry_delay": timedelta(seconds=1)}
    return DAG(
        dag_id,
        schedule=every,
        start_date=start,
        catchup=False,
        max_active_runs=1,
        tags=[tag],
        default_args=defaults,
    )


def should_fail(name: str, one_in: int) -> bool:
    """Return True on the first call for `name`, and then once in every `one_in` calls."""
    counter = Path(os.environ["AIRFLOW_HOME"], f"{name}.turns")
    with counter.open("a") as file:
        turn = file.tell()
        file.write(".")
    return turn % one_in == 0


def extract() -> None:
    print("read 1,204 orders")


def load() -> None:
    if should_fail("load", one_in=6):
        raise KeyError("customer_id")


def publish() -> None:
    print("the dashboard is fresh")


def train() -> None:
    if should_fail("train", one_in=6):
        # As the kernel does when memory runs out: no exception is raised, and no callback runs.
        os.kill(os.getpid(), signal.SIGKILL)


def geocode() -> None:
    if should_fail("geocode", one_in=2):
        raise TimeoutError("the geocoder did not answer")


def reconcile() -> None:
    raise ValueError("the ledger is 1,250.00 short of the bank statement")


with example("orders_etl", owner="data", tag="warehouse", every=timedelta(seconds=30)):
    task(extract)() >> task(load)() >> task(publish)()

with example("churn_model", owner="ml", tag="models", every=timedelta(seconds=45)):
    task(train)()

with example("store_locations", owner="data", tag="warehouse", every=timedelta(seconds=40)):
    task(retries=1)(geocode)()

# This one stays broken, so there is always an alert to acknowledge or silence.
with example("payments_load", owner="finance", tag="finance", every=timedelta(minutes=3)):
    task(reconcile)() >> task(publish)()
