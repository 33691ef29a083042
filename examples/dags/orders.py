"""Data checks that raise and clear alerts, and never fail their tasks.

Trigger it with `rows` below 100 or `duplicates` above 0, and then with the defaults.
"""

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow.decorators import task
    from airflow.models import DAG

from airflow_windsock.authoring import RaiseAlertOperator, clear_alert, raise_alert

with DAG("orders", schedule=None, params={"rows": 500, "duplicates": 0}, tags=["sales"]):

    @task(owner="ana")
    def count_rows(params=None):
        if params["rows"] < 100:
            return raise_alert("row_count", f"Only {params['rows']} orders came in.", severity="critical")
        return clear_alert("row_count")

    count_rows()

    # `failing` also takes another task's output.
    RaiseAlertOperator(
        task_id="unique_ids",
        check="unique_ids",
        failing="{{ params.duplicates > 0 }}",
        message="{{ params.duplicates }} order ids occur twice.",
    )
