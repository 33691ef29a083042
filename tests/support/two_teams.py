"""Two teams on one Airflow, each with a DAG that fails, and an alert that spans both."""

from airflow_windsock.model.access import Access
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Context
from airflow_windsock.model.fingerprints import fingerprinted
from tests.support import timeline
from tests.support.pages import Website

CONFIG = """
receivers: {team: {console: }, other: {console: }}
routes:
  - {match: {dag_id: payroll}, notify: other}
  - {notify: team}
rules:
  - {name: each, when: task_failed, match: {dag_id: [etl, payroll]}}
  - {name: outage, when: task_failed, per: [], distinct: dag_id, threshold: 2, severity: critical,
     notify: team}
  - {name: payroll-runs, when: dag_failed, match: {dag_id: payroll}, notify: other}
"""
DAGS = [Dag("etl", ("data",), ("prod",), ("load",)), Dag("payroll", ("wages",), ("salaries",), ("load",))]
# All that belongs to the other team.
THEIRS = ("payroll", "wages", "salaries", "overdrawn")
ETL, PAYROLL, OUTAGE = 1, 2, 3  # the alerts

ADMIN = Access("admin", None, None)
VIEWER = Access("viewer", None, frozenset())
ETL_ONLY = Access("etl-team", frozenset({"etl"}), frozenset({"etl"}))


def outcome(state, minute, dag_id="etl", **labels):
    dag = next(each for each in DAGS if each.dag_id == dag_id)
    if state in ("failed", "retry") and labels.get("kind") != "dag":
        error = "KeyError: 'id'" if dag_id == "etl" else "ValueError: overdrawn"
        context = Context(url=f"http://airflow/{dag_id}/log", waiting_dags=("etl", "payroll"))
        labels = {"error": error, "context": context, "queue": "default"} | labels
    event = timeline.event(state, minute, dag_id=dag_id, owners=dag.owners, tags=dag.tags, **labels)
    return fingerprinted(event) if event.is_failure else event


def two_teams(folder, store_url=None, config=CONFIG):
    site = Website(folder, config, store_url)
    site.rig.airflow.dags = lambda now: DAGS
    site.rig.tick(1, outcome("retry", 0, run=0), outcome("failed", 1, run=0, attempt=2))
    site.rig.tick(2, outcome("failed", 2, "payroll"), outcome("failed", 2, "payroll", kind="dag"))
    return site
