from datetime import datetime, timedelta, timezone

import pendulum
from airflow.timetables.trigger import CronTriggerTimetable
from any_airflow import AIRFLOW_3, DAG, Asset, BashOperator
from timetables_of_ours import Moody, MorningAfter

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
ORDERS = Asset("s3://lake/orders")


def dag(dag_id, schedule, start_date=START, **options):
    with DAG(dag_id, schedule=schedule, start_date=start_date, tags=["prod"], **{"catchup": False} | options):
        wait = BashOperator(task_id="wait", bash_command="true", owner="data")
        post = BashOperator(task_id="post", bash_command="true", owner="data")
        wait >> post
        return post.dag


meter_rollup = dag("meter_rollup", "*/20 * * * *", catchup=True)
ledger_close = dag("ledger_close", CronTriggerTimetable("0 5 * * *", timezone="Asia/Tokyo"))
payroll_prep = dag("payroll_prep", "30 2 * * *", pendulum.datetime(2026, 1, 1, tz="America/Chicago"))
hourly = dag("hourly", timedelta(hours=1), max_active_runs=1)
preset = dag("preset", "@hourly", max_active_runs=1)
retired = dag("retired", "0 * * * *", end_date=datetime(2026, 3, 2, 9, tzinfo=timezone.utc), catchup=True)
morning = dag("morning", MorningAfter())
moody = dag("moody", Moody())
by_hand = dag("by_hand", None)
consumer = dag("consumer", [ORDERS])
crm_sync = dag("crm_sync", None, max_consecutive_failed_dag_runs=2)
old_demo = dag("old_demo", None, max_consecutive_failed_dag_runs=2)

with DAG("producer", schedule=None) as producer:
    sla = {} if AIRFLOW_3 else {"sla": timedelta(minutes=20)}
    BashOperator(task_id="load", bash_command="true", owner="sales", outlets=[ORDERS], **sla)
    BashOperator.partial(task_id="copy", owner="sales").expand(bash_command=["true", "true"])
