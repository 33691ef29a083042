"""DAGs that wait for each other in each way that Airflow has."""

from datetime import datetime, timezone

from any_airflow import AIRFLOW_3, DAG, Asset, BashOperator

if AIRFLOW_3:
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
    from airflow.sdk import AssetAlias, TaskGroup
    from airflow.timetables.assets import AssetOrTimeSchedule
else:
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
    from airflow.timetables.datasets import DatasetOrTimeSchedule as AssetOrTimeSchedule
    from airflow.utils.task_group import TaskGroup
from airflow.timetables.trigger import CronTriggerTimetable

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
orders, rates, spare = (Asset(f"s3://chain/{name}") for name in ("orders", "rates", "spare"))


class OwnSensor(ExternalTaskSensor):
    pass


def bash(task_id, **options):
    return BashOperator(task_id=task_id, bash_command="true", **options)


with DAG("ingest", schedule=CronTriggerTimetable("0 3 * * *", timezone="UTC"), start_date=START):
    bash("pull") >> bash("store", outlets=[orders])

with DAG("exchange", schedule=CronTriggerTimetable("0 2 * * *", timezone="UTC"), start_date=START):
    BashOperator.partial(task_id="fetch", outlets=[rates]).expand(bash_command=["true", "true"])
    bash("export", outlets=[AssetAlias("exports")])

with DAG("model", schedule=orders & (rates | spare), start_date=START):
    with TaskGroup("marts"), TaskGroup("finance"):
        build = bash("build")
    build >> TriggerDagRunOperator(task_id="start", trigger_dag_id="publish")

with DAG("publish", schedule=None, start_date=START):
    bash("upload")

with DAG("report", schedule=CronTriggerTimetable("0 4 * * *", timezone="UTC"), start_date=START):
    ExternalTaskSensor(task_id="wait", external_dag_id="publish", external_task_id="upload") >> bash("send")

with DAG("on_alias", schedule=[AssetAlias("exports")], start_date=START):
    bash("read")

daily = CronTriggerTimetable("0 5 * * *", timezone="UTC")
with DAG(
    "either",
    schedule=AssetOrTimeSchedule(timetable=daily, **{"assets" if AIRFLOW_3 else "datasets": [orders]}),
    start_date=START,
):
    bash("read")

with DAG("variants", schedule=None, start_date=START):
    OwnSensor(task_id="subclass", external_dag_id="ingest", external_task_ids=["pull", "store"])
    ExternalTaskSensor(task_id="group", external_dag_id="model", external_task_group_id="marts")
    ExternalTaskSensor(task_id="template", external_dag_id="{{ params.dag }}")
    ExternalTaskSensor.partial(task_id="mapped", external_dag_id="exchange").expand(poke_interval=[1, 2])
    ExternalTaskMarker(task_id="marker", external_dag_id="report", external_task_id="wait")
    TriggerDagRunOperator(task_id="waits", trigger_dag_id="gone", wait_for_completion=True)

if AIRFLOW_3:
    with DAG(
        "on_references", schedule=Asset.ref(name=orders.name) | Asset.ref(uri=rates.uri), start_date=START
    ):
        bash("read")
