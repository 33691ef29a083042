"""Renders the metrics of Windsock itself: alerts, deadlines, deliveries and the engine."""

from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from sqlalchemy.engine import Connection

from airflow_windsock.config import Config
from airflow_windsock.metrics.exposition import Family, PageSection, chunk, labelled
from airflow_windsock.metrics.state import age
from airflow_windsock.store import counters, deadlines, revisions
from airflow_windsock.store.key_values import EngineStatus
from airflow_windsock.store.queries import summaries
from airflow_windsock.store.set_aside import Stage

ALERTS = Family("windsock_open_alerts", "gauge", "Alerts that are open.")
DEADLINES = Family("windsock_deadlines_total", "counter", "Deadlines that have passed, by result.")
DELIVERIES = Family("windsock_deliveries_total", "counter", "Attempts to deliver a message, by result.")
TEMPLATE_FAULTS = Family(
    "windsock_template_faults_total",
    "counter",
    "Messages sent with the built-in text because a template failed.",
)
OUTBOX = Family("windsock_outbox_messages", "gauge", "Messages that are pending, or were refused for good.")
OUTBOX_AGE = Family("windsock_outbox_age_seconds", "gauge", "How long the oldest pending message has waited.")
REJECTED = Family("windsock_snapshots_rejected_total", "counter", "Requests that the ingest route refused.")
LAST_PASS = Family(
    "windsock_engine_last_pass_timestamp_seconds",
    "gauge",
    "When the engine last finished a pass; 0 if it never has.",
)
FAULT = Family("windsock_engine_fault", "gauge", "1 while a part of the engine's work fails.")
SET_ASIDE = Family(
    "windsock_set_aside_total", "counter", "Items that the engine could not handle as they were."
)
LAG = Family("windsock_reconciler_lag_seconds", "gauge", "How far the counted events are behind Airflow.")
CONFIG_VALID = Family(
    "windsock_config_valid", "gauge", "0 while the active engine's configuration file is missing or broken."
)


def sections(
    db: Connection, config: Config, engine_status: EngineStatus, now: datetime
) -> Iterator[PageSection]:
    zeros = {(rule.name, str(rule.severity)): 0 for rule in config.rules}
    yield ALERTS.section(["rule", "severity"], zeros | summaries.open_alert_counts(db))
    totals = counters.totals_by_name(db, ["deliveries", "template_faults", "rejections", "set_aside"])
    yield _deadlines(db)
    yield from _deliveries(db, config, totals, now)
    yield REJECTED.section(["reason"], {("bad_signature",): 0, **totals["rejections"]})
    yield LAST_PASS.single(engine_status.passed_at.timestamp() if engine_status.passed_at else 0)
    yield FAULT.single(engine_status.fault is not None)
    stages = {(stage,): 0 for stage in get_args(Stage)}
    yield SET_ASIDE.section(["stage"], stages | totals["set_aside"])
    yield LAG.single(age(engine_status.known_until, now) if engine_status.known_until else None)
    yield CONFIG_VALID.single(engine_status.config_problem is None)


def _deadlines(db: Connection) -> PageSection:
    totals = counters.totals(db, deadlines.COUNTER)
    removed = revisions.removed(db) if totals else set()
    lines = (
        DEADLINES.line(labelled({"rule": rule, "dag_id": dag_id, "result": result}), total)
        for (rule, dag_id, result), total in sorted(totals.items())
        if dag_id not in removed
    )
    return DEADLINES.prewritten([chunk(lines)])


def _deliveries(
    db: Connection, config: Config, totals: dict[str, counters.CounterTotals], now: datetime
) -> Iterator[PageSection]:
    lanes = [(name, channel) for name, receiver in config.receivers.items() for channel in receiver.channels]
    zeros = {
        (*lane, result): 0 for lane in lanes for result in ("sent", "partial", "skipped", "retried", "failed")
    }
    yield DELIVERIES.section(["receiver", "channel", "result"], zeros | totals["deliveries"])
    faults = dict.fromkeys(lanes, 0) | totals["template_faults"]
    yield TEMPLATE_FAULTS.section(["receiver", "channel"], faults)

    backlogs = summaries.backlogs(db)
    waiting = {(*lane, status): 0 for lane in lanes for status in ("pending", "failed")}
    waiting |= {(each.receiver, each.channel, each.status): each.messages for each in backlogs}
    yield OUTBOX.section(["receiver", "channel", "status"], waiting)
    ages = [age(each.oldest_at, now) for each in backlogs if each.status == "pending"]
    yield OUTBOX_AGE.single(max(ages, default=0))
