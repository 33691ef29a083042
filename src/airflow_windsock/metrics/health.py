"""The metrics of Windsock itself: alerts, deliveries and the engine."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy.engine import Connection

from airflow_windsock.config import Config
from airflow_windsock.store import counters, notes, overview


def families(db: Connection, config: Config, now: datetime) -> Iterator[Metric]:
    yield gauge(
        "windsock_open_alerts",
        "Alerts that are open.",
        ["rule", "severity"],
        {(rule.name, str(rule.severity)): 0 for rule in config.rules} | overview.open_alert_counts(db),
    )
    yield from _deliveries(db, config, now)
    yield counter(
        "windsock_snapshots_rejected",
        "Requests that the ingest route refused.",
        ["reason"],
        {("bad_signature",): 0, **counters.totals(db, "rejections")},
    )

    pulse = notes.PULSE.get(db) or notes.Pulse("")
    yield GaugeMetricFamily(
        "windsock_engine_last_pass_timestamp_seconds",
        "When the engine last finished a pass; 0 if it never has.",
        pulse.passed_at.timestamp() if pulse.passed_at else 0,
    )
    yield gauge(
        "windsock_reconciler_lag_seconds",
        "How far the counted events are behind Airflow.",
        [],
        {(): max((now - pulse.known_until).total_seconds(), 0)} if pulse.known_until else {},
    )
    yield GaugeMetricFamily(
        "windsock_config_valid",
        "0 while the active engine's configuration file is missing or broken.",
        int(pulse.config_problem is None),
    )


def _deliveries(db: Connection, config: Config, now: datetime) -> Iterator[Metric]:
    lanes = [(name, channel) for name, receiver in config.receivers.items() for channel in receiver.channels]
    zeros = {(*lane, result): 0 for lane in lanes for result in ("sent", "partial", "retried", "failed")}
    yield counter(
        "windsock_deliveries",
        "Attempts to deliver a message, by result.",
        ["receiver", "channel", "result"],
        zeros | counters.totals(db, "deliveries"),
    )
    yield counter(
        "windsock_template_faults",
        "Messages sent with the built-in text because a template failed.",
        ["receiver", "channel"],
        dict.fromkeys(lanes, 0) | counters.totals(db, "template_faults"),
    )
    backlogs = overview.backlogs(db)
    yield gauge(
        "windsock_outbox_messages",
        "Messages that are pending, or were refused for good.",
        ["receiver", "channel", "status"],
        {(*lane, status): 0 for lane in lanes for status in ("pending", "failed")}
        | {(each.receiver, each.channel, each.status): each.messages for each in backlogs},
    )
    ages = [(now - each.oldest_at).total_seconds() for each in backlogs if each.status == "pending"]
    yield GaugeMetricFamily(
        "windsock_outbox_age_seconds", "How long the oldest pending message has waited.", max([0, *ages])
    )


def gauge(name: str, help: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    return _filled(GaugeMetricFamily(name, help, labels=labels), values)


def counter(name: str, help: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(name, help, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float]) -> Metric:
    for labels, value in sorted(values.items()):
        family.add_metric(labels, value)
    return family
