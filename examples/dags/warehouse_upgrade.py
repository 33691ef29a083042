"""Silences the loads for as long as the maintenance takes. Needs the Connection `windsock_default`."""

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow.decorators import task
    from airflow.models import DAG

from airflow_windsock.authoring import SilenceOperator, WindsockHook

with DAG("warehouse_upgrade", schedule=None):
    silence = SilenceOperator(
        task_id="silence",
        match={"dag_id": "load_*"},
        duration="2h",  # at most: the teardown expires it as soon as the work succeeds or fails
        comment="Warehouse upgrade",
    )

    @task
    def upgrade():
        return [each["comment"] for each in WindsockHook().list_silences()]

    with silence.with_teardown():
        upgrade()
