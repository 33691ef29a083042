"""DAGs for test_harm.py, whose tasks end in known states whatever becomes of Windsock."""

import os
from datetime import timedelta

from any_airflow import DAG, get_connection, get_current_context, task
from stopwatch import stamp

from airflow_windsock.authoring import notify

with DAG("mixed", schedule=None):

    @task(on_success_callback=notify("task-owner"))
    def succeeds():
        pass

    @task(on_failure_callback=[stamp, notify(), stamp])
    def fails():
        raise KeyError("id")

    @task(retries=1, retry_delay=timedelta(0), on_retry_callback=notify)
    def retries():
        if get_current_context()["ti"].try_number == 1:
            raise ConnectionError("not yet")

    succeeds()
    fails()
    retries()

with DAG("named", schedule=None, on_failure_callback=notify("dag-owner")):

    @task(on_failure_callback=notify("task-owner"))
    def leaks():
        raise PermissionError(f"{get_connection('crm').password} was refused")

    leaks()

with DAG("astray", schedule=None):

    @task
    def misses_the_route():
        os.environ["AIRFLOW__WINDSOCK__INGEST_URL"] = get_current_context()["dag_run"].conf["url"]
        raise LookupError("no such customer")

    misses_the_route()
