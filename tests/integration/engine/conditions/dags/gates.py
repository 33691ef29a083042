"""A DAG that needs assets as well as its time, and names them in each way that Airflow allows."""

from datetime import datetime, timezone

from any_airflow import DAG, Asset, BashOperator

try:
    from airflow.sdk import AssetAlias, AssetAndTimeSchedule, CronTriggerTimetable
except ImportError:  # before Airflow 3.4
    pass
else:
    rates = Asset.ref(name="ecb") | Asset.ref(uri="s3://rates/fed") | AssetAlias("other_rates")
    hourly = CronTriggerTimetable("0 * * * *", timezone="UTC")
    schedule = AssetAndTimeSchedule(timetable=hourly, assets=Asset("sales") & rates)
    with DAG("gated", schedule=schedule, start_date=datetime(2026, 1, 1, tzinfo=timezone.utc)):
        sources = [Asset("ecb"), Asset("fed", "s3://rates/fed"), Asset("boj")]
        BashOperator(task_id="convert", bash_command="true", inlets=sources)
