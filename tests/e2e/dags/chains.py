"""Four chains of an ingest, a model and a report. Each has two of Airflow's three ways to link DAGs."""

import os
import time
from datetime import datetime, timezone
from pathlib import Path

from any_airflow import DAG, Asset, ExternalTaskSensor, PythonOperator, TriggerDagRunOperator

START = datetime(2025, 1, 1, tzinfo=timezone.utc)


def is_released(name):
    return Path(os.environ["AIRFLOW_HOME"], f"release_{name}").exists()


def pull(name):
    while name == "slow" and not is_released(name):
        time.sleep(0.5)
    if name in ("broken", "retried") and not is_released(name):
        raise ConnectionError("the vendor hung up")


def nothing(name):
    pass


def chain(name, *links):
    """`links` are how the model follows the ingest, and how the report follows the model."""
    dag_ids = [f"{name}_{stage}" for stage in ("ingest", "model", "report")]
    for place, (dag_id, task_id) in enumerate(zip(dag_ids, ("pull", "build", "send"), strict=True)):
        before, after = (None, *links, None)[place : place + 2]
        schedule = [Asset(f"s3://lake/{dag_ids[place - 1]}")] if before == "asset" else None
        defaults = {"owner": dag_id.rpartition("_")[2]}
        with DAG(dag_id, schedule=schedule, start_date=START, default_args=defaults):
            work = PythonOperator(
                task_id=task_id,
                python_callable=nothing if place else pull,
                op_args=[name],
                outlets=[Asset(f"s3://lake/{dag_id}")] if after == "asset" else [],
            )
            if before == "sensor":
                awaited = {"external_dag_id": dag_ids[place - 1], "external_task_id": "pull"}
                ExternalTaskSensor(task_id="wait", poke_interval=2, **awaited) >> work
            if after == "trigger":
                work >> TriggerDagRunOperator(task_id="start", trigger_dag_id=dag_ids[place + 1])


chain("on_time", "sensor", "trigger")
chain("broken", "sensor", "asset")
chain("slow", "trigger", "asset")
chain("retried", "asset", "trigger")
