"""DAGs whose timetable calls for runs that Airflow 3.4 holds back."""

from datetime import datetime, timedelta, timezone

from airflow.sdk import AssetAndTimeSchedule, DeltaTriggerTimetable
from any_airflow import DAG, Asset, BashOperator, EmptyOperator

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
OFTEN = timedelta(seconds=15)
WAIT_AT_THE_GATE = 'until [ -e "$AIRFLOW_HOME/gate" ]; do sleep 0.5; done'

with DAG(
    "draining",
    schedule=OFTEN,
    start_date=START,
    max_active_runs=1,
    max_consecutive_failed_dag_runs=1,
    is_paused_upon_creation=True,
):
    BashOperator(task_id="wait", bash_command=WAIT_AT_THE_GATE)

with DAG(
    "gated",
    schedule=AssetAndTimeSchedule(timetable=DeltaTriggerTimetable(OFTEN), assets=[Asset("rates")]),
    start_date=START,
):
    EmptyOperator(task_id="convert")
