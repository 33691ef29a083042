"""Runs a made-up week of a few dozen DAGs through the real engine, for the pictures."""

import random
from dataclasses import replace
from datetime import timedelta

from airflow_windsock.host.urls import Pages
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Context, Event
from airflow_windsock.model.fingerprints import fingerprinted
from tests.support.timeline import at

END = 7 * 24 * 60 + 335  # in minutes, as are all times here
AIRFLOW = Pages("https://airflow.example.com", is_airflow_3=True)
TASKS = ("extract", "load", "publish")

CONFIG = """
receivers:
  data-team: {email: {to: data@example.com, from: af@example.com, host: 127.0.0.1, port: PORT, tls: none}}
  on-call: {email: {to: on-call@example.com, from: af@example.com, host: 127.0.0.1, port: PORT, tls: none}}
rules:
  - {name: task-failures, when: task_failed, exclude: {tag: finance}, notify: data-team}
  - name: finance-failures
    when: task_failed
    match: {tag: finance}
    severity: critical
    runbook: https://wiki.example.com/runbooks/finance
    notify: [on-call, data-team]
  - {name: flaky-tasks, when: task_retried, match: {tag: marketing},
     per: [dag_id, task_id], threshold: 3, within: 6h, resolve: quiet, severity: info, notify: data-team}
  - {name: outage, when: dag_failed, distinct: dag_id, threshold: 5, within: 15m, per: [], severity: critical,
     notify: on-call}
  - {name: ledger-by-seven, when: dag_late, match: {dag_id: ledger_close}, by: "07:00", notify: on-call}
"""
TEAMS = {
    ("finance", "finance"): "payments_load ledger_close invoices_export fx_rates tax_report",
    (
        "data",
        "warehouse",
    ): "orders_etl customers_sync inventory_snapshot store_locations shipments_etl returns_etl",
    ("growth", "marketing"): "ads_spend email_campaigns attribution web_sessions crm_sync",
    ("ml", "models"): "churn_model demand_forecast feature_store search_ranking fraud_scores",
}
DAGS = [Dag(name, (owner,), (tag,), TASKS) for (owner, tag), names in TEAMS.items() for name in names.split()]

REFUSED = 'OperationalError: connection to server at "warehouse" failed: too many clients already'
TIMEOUT = "ReadTimeout: the geocoder did not answer within 30 seconds"
LIMITED = "HTTPError: 429 Too Many Requests"
BROKEN = {  # from, until, and with what
    "payments_load": (
        END - 170,
        END,
        'UniqueViolation: duplicate key value violates constraint "payments_pkey"',
    ),
    "orders_etl": (END - 340, END, "KeyError: 'customer_id'"),
    "churn_model": (END - 100, END, "MemoryError: unable to allocate 14.2 GiB for an array"),
    "crm_sync": (END - 1250, END - 1000, "HTTPError: 401 Unauthorized"),
    "fx_rates": (END - 4400, END - 4100, "ValueError: no rate for CHF"),
}
OUTAGE = range(END - 820, END - 700)
FLAKY = {"store_locations": (0.45, TIMEOUT), "ads_spend": (0.2, LIMITED), "orders_etl": (0.06, REFUSED)}


def live(rig):
    rig.airflow.dags = lambda now: DAGS
    dice = random.Random(4)
    runs = (history(dag, 60 if number % 3 != 1 else 120, dice) for number, dag in enumerate(DAGS))
    events = sorted((event for each in runs for event in each), key=lambda event: event.at)
    for minute in [*range(0, END - 1440, 240), *range(END - 1440, END + 1, 10)]:
        rig.tick(minute, *(event for event in events[len(rig.airflow.recorded) :] if event.at <= at(minute)))


def history(dag, every, dice):
    usual, context = dice.uniform(100, 240), Context(max_attempts=2)
    for minute in range(0, END, every):
        events = list(run(dag, minute, usual, dice))
        yield from (described(event, context) if event.is_failure else event for event in events)
        state = events[-1].state
        succeeded_at = events[-1].at if state == "success" else context.last_success_at
        context = replace(context, recent=(*context.recent[-4:], state), last_success_at=succeeded_at)


def described(failure, context):
    place = (failure.dag_id, failure.run_id, failure.run_at)
    if failure.kind == "dag":
        return replace(failure, context=replace(context, url=AIRFLOW.run(*place), failed_tasks=("load",)))
    url, blocked = (
        AIRFLOW.log(*place, "load", -1, failure.attempt),
        ("publish",) if failure.state == "failed" else (),
    )
    return replace(failure, context=replace(context, url=url, blocked=blocked))


def run(dag, minute, usual, dice):
    start, end, error = BROKEN.get(dag.dag_id, (0, 0, None))
    error = error if start <= minute < end else None
    if minute in OUTAGE and dag.tags[0] in ("warehouse", "models"):
        error = REFUSED
    chance, hiccup = FLAKY.get(dag.dag_id, (0.004, REFUSED))
    tries = [("extract", "success", 1, None)]
    if error:
        tries += [("load", "retry", 1, error), ("load", "failed", 2, error)]
    elif dice.random() < chance:
        tries += [("load", "retry", 1, hiccup), ("load", "success", 2, None), ("publish", "success", 1, None)]
    else:
        tries += [("load", "success", 1, None), ("publish", "success", 1, None)]
    due = now = at(minute)
    labels = {"dag_id": dag.dag_id, "owners": dag.owners, "tags": dag.tags, "run_at": due}
    labels["run_id"] = f"scheduled__{due.isoformat()}"
    for task_id, state, attempt, text in tries:
        seconds = usual * dice.uniform(0.7, 1.3)
        now += timedelta(seconds=seconds)
        outcome = Event(
            kind="task", task_id=task_id, state=state, attempt=attempt, at=now, duration=seconds, **labels
        )
        yield failing(outcome, text) if text else outcome
    yield Event(kind="dag", state=state, at=now, duration=(now - due).total_seconds(), **labels)


def failing(event, error):
    error_type = error.partition(":")[0]
    return fingerprinted(replace(event, error=error, error_type=error_type, cause="exception"))
