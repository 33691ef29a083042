"""Summarizes open alerts and the outbox, for `status` and the metrics."""

import json
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.store.tables import alerts, outbox


@dataclass(frozen=True)
class OpenAlert:
    id: int
    rule: str
    severity: str
    labels: dict[str, str | None]
    opened_at: datetime
    count: int


@dataclass(frozen=True)
class Backlog:
    """The messages of one channel of one receiver that are pending, or that have failed for good."""

    receiver: str
    channel: str
    status: str
    messages: int
    oldest_at: datetime
    error: str | None  # the latest


@dataclass(frozen=True)
class DeliveryWarnings:
    """The messages of one channel of one receiver that missed a recipient, or went without their template."""

    receiver: str
    channel: str
    messages: int
    flaw: str  # the latest warning; `status --json` has it under this name


def open_alerts(db: Connection) -> list[OpenAlert]:
    rows = db.execute(sa.select(alerts).where(alerts.c.closed_at.is_(None)).order_by(alerts.c.id))
    return [
        OpenAlert(row.id, row.rule, row.severity, json.loads(row.labels), row.opened_at, row.event_count)
        for row in rows
    ]


def open_alert_counts(db: Connection) -> dict[tuple[str, str], int]:
    """Returns the number of open alerts by rule and severity."""
    query = sa.select(alerts.c.rule, alerts.c.severity, sa.func.count()).where(alerts.c.closed_at.is_(None))
    rows = db.execute(query.group_by(alerts.c.rule, alerts.c.severity))
    return {(rule, severity): count for rule, severity, count in rows}


def backlogs(db: Connection) -> list[Backlog]:
    lane = (outbox.c.receiver, outbox.c.channel, outbox.c.status)
    lanes = (
        sa.select(
            *lane,
            sa.func.count().label("messages"),
            sa.func.min(outbox.c.created_at).label("oldest_at"),
            sa.func.max(sa.case((outbox.c.error.is_not(None), outbox.c.id))).label("last_error_id"),
        )
        .where(outbox.c.status.in_(["pending", "failed"]))
        .group_by(*lane)
        .subquery()
    )
    rows = db.execute(
        sa.select(lanes, outbox.c.error)
        .select_from(lanes.outerjoin(outbox, outbox.c.id == lanes.c.last_error_id))
        .order_by(lanes.c.receiver, lanes.c.channel, lanes.c.status)
    )
    return [Backlog(r.receiver, r.channel, r.status, r.messages, r.oldest_at, r.error) for r in rows]


def delivery_warnings(db: Connection, since: datetime) -> list[DeliveryWarnings]:
    lane = (outbox.c.receiver, outbox.c.channel)
    lanes = (
        sa.select(sa.func.count().label("messages"), sa.func.max(outbox.c.id).label("last_id"))
        .where(outbox.c.finished_at >= since, outbox.c.status == "sent", outbox.c.error.is_not(None))
        .group_by(*lane)
        .subquery()
    )
    query = sa.select(*lane, lanes.c.messages, outbox.c.error).where(outbox.c.id == lanes.c.last_id)
    return [DeliveryWarnings(*row) for row in db.execute(query.order_by(*lane))]
