"""Runs a made-up morning of three DAGs through the real forecast and engine, for the picture of a chain."""

from dataclasses import replace
from datetime import timezone

from airflow_windsock.alerts.conditions.kinds.at_risk import _sentence
from airflow_windsock.alerts.conditions.occurrences import Occurrence, key_of
from airflow_windsock.alerts.dependencies.forecast import Forecaster, RunDeadline
from airflow_windsock.alerts.dependencies.graph import AssetRef, DagLinks, DependencyGraph, SensorLink
from airflow_windsock.alerts.dependencies.state import DagState, RunState, TaskState
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Context, Event
from airflow_windsock.services import operations
from airflow_windsock.store import occurrences
from scripts.week import failing
from tests.support.timeline import at, minutes

CONFIG = """
receivers:
  ingest: {email: {to: ingest@example.com, from: af@example.com, host: 127.0.0.1, port: PORT, tls: none}}
  finance: {email: {to: finance@example.com, from: af@example.com, host: 127.0.0.1, port: PORT, tls: none}}
rules:
  - {name: task-failures, when: task_failed, notify: ingest}
  - {name: report-by-seven, when: dag_at_risk, match: {dag_id: finance_report}, by: "07:00", notify: finance}
"""
# In minutes from 09:00 on the day before.
DUE, FAILED, NOW, DEADLINE = 18 * 60, 18 * 60 + 27, 18 * 60 + 41, 22 * 60
WARNING = 2  # the alert's id

ORDERS = AssetRef("name", "orders_eu")
OWNERS = {"ingest_eu": "ingest", "dbt_eu": "analytics", "finance_report": "finance"}
LINKS = {
    "ingest_eu": DagLinks(upstream={"pull": ()}, leaves=("pull",), outlets={"pull": (ORDERS,)}),
    "dbt_eu": DagLinks(upstream={"build": ()}, leaves=("build",), assets=ORDERS),
    "finance_report": DagLinks(
        upstream={"wait": (), "send": ("wait",)}, leaves=("send",), sensors={"wait": SensorLink("dbt_eu")}
    ),
}
RUN = {"run_id": f"scheduled__{at(DUE).isoformat()}", "run_at": at(DUE)}


def live(rig):
    rig.airflow.dags = lambda now: [Dag(id_, (OWNERS[id_],), (), tuple(LINKS[id_].upstream)) for id_ in LINKS]
    pull = Event(kind="task", state="failed", task_id="pull", at=at(FAILED), **labels("ingest_eu"))
    warning, chain = forecast()
    rig.tick(FAILED, failing(pull, "ConnectionError: sftp.vendor.example refused the connection"), warning)
    operations.request(rig.store, "ack", 1, "on-call", "", at(FAILED + 4))
    with rig.store.writing() as db:
        occurrences.save(db, {}, {key_of(warning): Occurrence("", warning, chain=chain)})
    rig.restart()
    rig.tick(NOW)


def forecast():
    """Gives the event of the warning, and its chain."""
    waiting = {"wait": TaskState("up_for_reschedule", at(DUE)), "send": TaskState()}
    dags = {
        "ingest_eu": DagState(
            runs=[run("ingest_eu", "failed", {"pull": TaskState("failed", at(FAILED))})],
            usual={"": minutes(25), "pull": minutes(25)},
        ),
        "dbt_eu": DagState(usual={"": minutes(70), "build": minutes(70)}),
        "finance_report": DagState(
            runs=[run("finance_report", "running", waiting)],
            usual={"": minutes(110), "wait": minutes(95), "send": minutes(15)},
        ),
    }
    deadline = RunDeadline("finance_report", RUN["run_id"], at(DEADLINE))
    found = Forecaster(DependencyGraph(LINKS), dags, at(FAILED)).forecast(deadline)
    event = Event(kind="condition", state="failed", at=at(FAILED), **labels("finance_report"))
    return replace(
        event,
        rule="report-by-seven",
        run_key="report@0",
        error_type="dag_at_risk",
        error=_sentence(found, deadline.at, timezone.utc, at(FAILED)),
        context=Context(deadline_at=deadline.at, waits_for=found.chain),
    ), found.chain


def run(dag_id, state, tasks):
    return RunState(dag_id=dag_id, state=state, due_at=at(DUE), tasks=tasks, **RUN)


def labels(dag_id):
    return {"dag_id": dag_id, "owners": (OWNERS[dag_id],), **RUN}
