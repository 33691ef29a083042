"""Loops, which Airflow has from 3.4 on. A run's conf says what `work` does in each iteration and try."""

import os
import signal
from datetime import timedelta

from airflow.sdk import task_group
from any_airflow import DAG, EmptyOperator, task


def looped(dag_id, mapped=False, **options):
    @task(**options)
    def work(item=None, *, dag_run, loop, ti):
        place = f"{loop.index}.{ti.try_number}" + (f"[{ti.map_index}]" if mapped else "")
        match dag_run.conf.get(place):
            case "raises":
                raise KeyError(place)
            case "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exits":
                os._exit(3)

    @task_group
    def body():
        tidy = EmptyOperator(task_id="tidy", trigger_rule="all_done")  # so the loop goes on after a failure
        (work.expand(item=["a", "b"]) if mapped else work()) >> tidy

    with DAG(dag_id, schedule=None) as dag:
        body.loop(max_iterations=2 if mapped else 3)
    return dag


plain_loop = looped("loop")
retrying_loop = looped("retrying_loop", retries=1, retry_delay=timedelta(0))
mapped_loop = looped("mapped_loop", mapped=True)
