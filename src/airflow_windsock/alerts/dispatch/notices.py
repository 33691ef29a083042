"""A notice is a single message that a run has succeeded. It has no alert, and nothing follows it."""

from datetime import datetime, timedelta
from uuid import UUID, uuid5

from airflow_windsock.alerts.changes import RunSucceeded
from airflow_windsock.alerts.messages import AlertInfo, Entry, Message

# A success that is first seen later than this, as after a long outage, is history.
NEWS_LASTS = timedelta(days=1)


def notice(success: RunSucceeded, receiver: str, deployment: UUID, now: datetime) -> Message:
    rule, event = success.rule, success.event
    heading = AlertInfo(
        alert_id="",
        rule=rule.name,
        when=rule.when,
        severity=rule.severity,
        labels={"dag_id": event.dag_id},
        opened_at=event.at,
        count=1,
        runbook=rule.runbook,
    )
    name = ascii((rule.name, receiver, event.dag_id, event.run_id, event.run_key, event.attempt))
    return Message(
        kind="notice",
        receiver=receiver,
        at=now,
        thread=uuid5(deployment, name).hex,
        heading=heading,
        entries=(Entry(event),),
        why=f"run {event.run_id} succeeded",
        template=rule.template,
    )
