"""Lists alerts a page at a time, filtered by DAG. An alert belongs to each DAG whose failure it holds."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.events import Event
from airflow_windsock.store.events import CODEC
from airflow_windsock.store.queries.alert_records import AlertRecord, record
from airflow_windsock.store.queries.charts import step_of
from airflow_windsock.store.queries.filters import DagIds, in_dags
from airflow_windsock.store.tables import alert_events, alerts, events

AlertState = Literal["open", "closed", "all"]

_HELD = alert_events.join(events, events.c.id == alert_events.c.event_id)
_URGENCY = sa.case({"critical": 0, "warning": 1}, value=alerts.c.severity, else_=2)


@dataclass(frozen=True, kw_only=True)
class AlertFilter:
    dag_ids: DagIds = None
    task_id: str | None = None
    also_when: Collection[str] = ()  # kinds of rule that count whatever the DAGs are
    also_ids: Collection[int] = ()  # and alerts that do
    severities: Collection[str] | None = None
    rules: Collection[str] | None = None
    closed_since: datetime | None = None

    def conditions(self, db: Connection) -> list[Any]:
        found = [alerts.c.closed_at >= self.closed_since] if self.closed_since else []
        if self.severities is not None:
            found.append(alerts.c.severity.in_(self.severities))
        if self.rules is not None:
            found.append(alerts.c.rule.in_(self.rules))
        if own := self._of_events(db):
            held = sa.select(events.c.id).select_from(_HELD).where(alert_events.c.alert_id == alerts.c.id)
            # For an EXISTS, PostgreSQL would first collect all that every alert has ever held.
            holds = held.where(*own).limit(1).scalar_subquery().is_not(None)
            also = alerts.c.rule_when.in_(self.also_when) | alerts.c.id.in_(self.also_ids)
            found.append(also | holds if self.dag_ids is None or self.dag_ids else also)
        return found

    def _of_events(self, db: Connection) -> list[Any]:
        return in_dags(db, self.dag_ids) + ([events.c.task_id == self.task_id] if self.task_id else [])


class Held(NamedTuple):
    seq: int
    dag_id: str
    task_id: str | None
    fingerprint: str | None
    map_index: int
    mended_at: datetime | None


class Firing(NamedTuple):
    rule: str
    step: int
    total: int
    last_at: datetime


def page(
    db: Connection, wanted: AlertFilter, state: AlertState, limit: int, offset: int
) -> list[AlertRecord]:
    """Returns alerts, newest first. Open ones are sorted by severity first, and closed ones by closing."""
    first: dict[AlertState, list[Any]] = {
        "open": [_URGENCY],
        "closed": [alerts.c.closed_at.desc()],
        "all": [],
    }
    query = (
        sa.select(alerts)
        .where(_is(state), *wanted.conditions(db))
        .order_by(*first[state], alerts.c.id.desc())
    )
    return [record(row) for row in db.execute(query.limit(limit).offset(offset))]


def count_by(
    db: Connection, column: Literal["severity", "rule"], wanted: AlertFilter, state: AlertState
) -> dict[Any, int]:
    query = sa.select(alerts.c[column], sa.func.count()).where(_is(state), *wanted.conditions(db))
    return dict(db.execute(query.group_by(alerts.c[column])).all())


def firings(db: Connection, wanted: AlertFilter, starts: Sequence[datetime]) -> list[Firing]:
    # Only the time of closing has an index.
    recent = (alerts.c.closed_at.is_(None) | (alerts.c.closed_at >= starts[0])) & (
        alerts.c.opened_at >= starts[0]
    )
    opened = sa.select(alerts.c.rule, step_of(alerts.c.opened_at, starts), alerts.c.opened_at)
    inner = opened.where(recent, *wanted.conditions(db)).subquery()
    key = (inner.c.rule, inner.c.step)
    query = sa.select(*key, sa.func.count(), sa.func.max(inner.c.opened_at)).group_by(*key)
    return [Firing(*row) for row in db.execute(query)]


def newest_held(
    db: Connection, of_alerts: Sequence[AlertRecord], dag_ids: DagIds, limit: int
) -> dict[int, list[Held]]:
    """Returns each alert's newest events. One query serves all small alerts; a large one needs its own."""
    columns = (events.c.id, events.c.dag_id, events.c.task_id, events.c.fingerprint, events.c.map_index)
    query = (
        sa.select(alert_events.c.alert_id, *columns, alert_events.c.mended_at)
        .select_from(_HELD)
        .where(*in_dags(db, dag_ids))
        .order_by(alert_events.c.event_id.desc())
    )
    small = [alert.id for alert in of_alerts if alert.count <= limit]
    queries = [query.where(alert_events.c.alert_id.in_(small))] if small else []
    queries += [
        query.where(alert_events.c.alert_id == alert.id).limit(limit)
        for alert in of_alerts
        if alert.count > limit
    ]
    found: dict[int, list[Held]] = defaultdict(list)
    for each in queries:
        for alert_id, *held in db.execute(each):
            found[alert_id].append(Held(*held))
    return found


def count_held(db: Connection, alert_ids: Collection[int], dag_ids: Collection[str]) -> dict[int, int]:
    """Returns how many of each alert's events belong to these DAGs."""
    query = sa.select(alert_events.c.alert_id, sa.func.count()).select_from(_HELD)
    query = query.where(alert_events.c.alert_id.in_(alert_ids), *in_dags(db, dag_ids))
    return dict(db.execute(query.group_by(alert_events.c.alert_id)).all()) if alert_ids and dag_ids else {}


def first_held_at(db: Connection, alert_id: int, dag_ids: DagIds) -> datetime | None:
    query = sa.select(sa.func.min(events.c.at)).select_from(_HELD).where(alert_events.c.alert_id == alert_id)
    at: datetime | None = db.scalar(query.where(*in_dags(db, dag_ids)))
    return at


def holding(db: Connection, dag_id: str, run_id: str, task_id: str, map_index: int) -> int | None:
    """Returns an alert of a task instance's latest failure: an open one first, then the smallest."""
    query = (
        sa.select(alerts.c.id)
        .select_from(_HELD.join(alerts, alerts.c.id == alert_events.c.alert_id))
        .where(events.c.dag_id == dag_id, events.c.run_id == run_id)
        # A rule may alert on the run's failure instead.
        .where(((events.c.task_id == task_id) & (events.c.map_index == map_index)) | (events.c.kind == "dag"))
        .order_by(~_is("open"), events.c.kind == "dag", events.c.id.desc(), alerts.c.event_count, alerts.c.id)
    )
    found: int | None = db.scalar(query.limit(1))
    return found


def retries_before(db: Connection, failures: Collection[Event]) -> list[Event]:
    """Returns the earlier tries of the same task instances."""

    def instance(event: Event) -> tuple[object, ...]:
        return event.dag_id, event.run_id, event.run_key, event.task_id, event.map_index, event.iteration

    last_tries = {instance(event): event.attempt for event in failures if event.attempt > 1}
    if not last_tries:
        return []
    same = [
        (events.c.dag_id == dag_id)
        & (events.c.run_id == run_id)
        & (events.c.task_id == task_id)
        & (events.c.map_index == map_index)
        for dag_id, run_id, _, task_id, map_index, _ in last_tries
    ]
    bodies = db.scalars(sa.select(events.c.body).where(sa.or_(*same), events.c.state == "retry"))
    return [each for each in map(CODEC.load, bodies) if each.attempt < last_tries.get(instance(each), 0)]


def _is(state: AlertState) -> Any:
    is_open = alerts.c.closed_at.is_(None)
    return {"open": is_open, "closed": ~is_open, "all": sa.true()}[state]
