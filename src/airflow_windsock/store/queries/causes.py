"""Adds to events what they wait for now, with the root's error and alert, and what they put at risk."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions.causes import AtRiskByFailure, at_risk_from
from airflow_windsock.alerts.conditions.failed_runs import short_error
from airflow_windsock.alerts.conditions.occurrences import key_of
from airflow_windsock.model.chains import ChainStep, RootCause
from airflow_windsock.model.events import Event
from airflow_windsock.store import dags, occurrences
from airflow_windsock.store.events import CODEC
from airflow_windsock.store.tables import IS_FAILURE, alert_events, alerts, events

# The kinds of alert that are about a root that has not failed, by the root's state.
_ALERTS_ABOUT = {
    "slow": ("task_slow", "dag_slow"),
    "pool": ("task_stuck",),
    "queued": ("task_stuck",),
    "paused": ("dag_auto_paused",),
}


class StoredCauses:
    """The causes and effects of some events, as the engine last traced them. Each root is read once."""

    def __init__(self, db: Connection, of: Iterable[Event], now: datetime) -> None:
        self._db, self._now = db, now
        keys = {key_of(event) for event in of if event.kind == "condition" and not event.check}
        self._occurrences = occurrences.several(db, keys)
        self._roots: dict[ChainStep, RootCause] = {}

    def added_to(self, event: Event) -> Event:
        """Returns the event with them. An occurrence that has ended keeps the chain that it began with."""
        if event.kind != "condition":
            at_risk = at_risk_from(event, self._at_risk) if event.state == "failed" else ()
            return replace(event, context=replace(event.context, puts_at_risk=at_risk)) if at_risk else event
        occurrence = self._occurrences.get(key_of(event))
        if occurrence is None or occurrence.over or occurrence.event.run_key != event.run_key:
            return event
        chain = occurrence.chain
        if chain and chain[-1] not in self._roots:
            self._roots[chain[-1]] = self._root(chain[-1])
        root = self._roots[chain[-1]] if chain else None
        return replace(event, context=replace(event.context, waits_for=chain, root_cause=root))

    @cached_property
    def _at_risk(self) -> AtRiskByFailure:
        return occurrences.AT_RISK.get(self._db) or {}

    def _root(self, step: ChainStep) -> RootCause:
        dag = dags.get(self._db, step.dag_id)
        root = RootCause(as_of=self._now, owners=dag.owners if dag else ())
        of_dag = events.c.dag_id == step.dag_id
        if step.state in _ALERTS_ABOUT:
            own = sa.or_(events.c.task_id.is_(None), events.c.task_id == step.task_id)
            return self._with_alert(root, [of_dag, own, alerts.c.rule_when.in_(_ALERTS_ABOUT[step.state])])
        if step.state not in ("failed", "retrying"):
            return root
        failures = [of_dag, events.c.run_id == step.run_id, IS_FAILURE, events.c.kind != "condition"]
        own = events.c.task_id == step.task_id
        latest = sa.select(events.c.body).where(*failures, own).order_by(events.c.id.desc()).limit(1)
        if body := self._db.scalar(latest):
            failure = CODEC.load(body)
            root = replace(root, owners=failure.owners or root.owners, error=short_error(failure) or None)
        return self._with_alert(root, [*failures, own | (events.c.kind == "dag")])

    def _with_alert(self, root: RootCause, conditions: Collection[Any]) -> RootCause:
        """Adds the open alert that holds such an event. Of several, one that is acknowledged comes first."""
        held = alerts.join(alert_events, alert_events.c.alert_id == alerts.c.id)
        query = (
            sa.select(alerts.c.id, alerts.c.acknowledged_by)
            .select_from(held.join(events, events.c.id == alert_events.c.event_id))
            .where(alerts.c.closed_at.is_(None), alert_events.c.mended_at.is_(None), *conditions)
            .order_by(alerts.c.acknowledged_by.is_(None), alerts.c.id)
        )
        alert = self._db.execute(query.limit(1)).first()
        return replace(root, alert_id=alert.id, acknowledged_by=alert.acknowledged_by) if alert else root
