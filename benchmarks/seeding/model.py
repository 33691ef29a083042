"""The DAG file that Airflow parses. dags.sql replaces its names in capitals, and its schedule."""

import json
import os
from datetime import datetime, timezone

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain

with DAG(
    "MODEL_DAG",
    schedule="1 2 3 4 *",
    start_date=datetime(2020, 1, 1, tzinfo=timezone.utc),
    default_args={"owner": "MODEL_TEAM", "retries": 1},
    params={"labels": {"team": "MODEL_TEAM"}},
):
    task_ids = json.loads(os.environ["MODEL_TASKS"])
    chain(*(BashOperator(task_id=task_id, bash_command="true") for task_id in task_ids))
