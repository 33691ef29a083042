"""Waits until the DAG `orders` has no open alert. Needs the Connection `windsock_default`."""

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow.decorators import task
    from airflow.models import DAG

from airflow_windsock.authoring import NoOpenAlertSensor

with DAG("revenue", schedule=None, tags=["sales"]):
    orders_are_healthy = NoOpenAlertSensor(
        task_id="orders_are_healthy",
        external_dag_id="orders",
        deferrable=True,
        poke_interval=5,
        timeout=6 * 3600,
    )

    @task
    def publish(log, alerts):
        return f"Revenue is published. Log: {log} Alerts: {alerts}"

    orders_are_healthy >> publish("{{ macros.windsock.log_url(ti) }}", "{{ macros.windsock.alerts_url(ti) }}")
