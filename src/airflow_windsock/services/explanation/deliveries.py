"""Finds the delivery status of the messages about some alerts, including those not yet due."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, cast

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.decisions import Decision
from airflow_windsock.alerts.dispatch.missed import alert_ids_in
from airflow_windsock.alerts.dispatch.threads import Due, Thread
from airflow_windsock.alerts.messages import Digest, Message
from airflow_windsock.base.clock import LONG_AGO
from airflow_windsock.store import backlog, threads
from airflow_windsock.store.queries import explain
from airflow_windsock.store.queries.alert_records import AlertRecord
from airflow_windsock.store.queries.explain import Posted

# "folded" is the API's value for a message that went into a digest or a summary.
DeliveryState = Literal["sent", "skipped", "pending", "refused", "folded", "held"]


@dataclass(frozen=True, kw_only=True)
class DeliveryStatus:
    at: datetime | None  # when it was made, or will be; None where nothing sets a time
    kind: str
    status: DeliveryState
    receiver: str
    channel: str | None = None
    alert_id: int | None  # of a digest, the newest of those that were asked about; a notice has none
    why: str = ""
    error: str | None = None  # of the last attempt

    @property
    def folded_into(self) -> str:
        """What takes the place of a message that is `folded`."""
        return "summary" if self.kind == "summary" or self.why == backlog.IN_SUMMARY else "digest"


def delivery_statuses(
    db: Connection, alerts: Sequence[AlertRecord], since: datetime = LONG_AGO
) -> list[DeliveryStatus]:
    if not alerts:
        return []
    ids = {alert.id for alert in alerts}
    found = [_of_message(posted) for posted in explain.messages(db, ids, since)]
    # A digest names the DAG of an alert that has one, and one search for that is quicker than many.
    mentions = {alert.labels.get("dag_id") or str(alert.id) for alert in alerts}
    for posted in explain.digests(db, max(since, min(alert.opened_at for alert in alerts)), mentions):
        assert isinstance(posted.message, Digest)
        groups = [group for group in posted.message.groups if group.state != "succeeded"]
        covered = {
            group.state: own
            for group in groups
            if (own := _newest_covered(alerts, group.alert_ids, group.names))
        }
        if covered:
            why = f"included as {' and '.join(covered).replace('_', ' ')}"
            found.append(_delivery(posted, max(covered.values()), why))
    for buffer in threads.load_buffers(db):
        for kind, pending_digest, at in (
            ("digest", buffer.burst, buffer.digest_at),
            ("summary", buffer.off_hours, None),
        ):
            items = (item for item in pending_digest.items.values() if item.state != "succeeded")
            waiting = (_newest_covered(alerts, item.alert_ids, [item.name]) for item in items)
            if alert_id := max(filter(None, waiting), default=None):
                why, to = f"it waits for the next {kind}", buffer.receiver
                found.append(
                    DeliveryStatus(at=at, kind=kind, status="folded", receiver=to, alert_id=alert_id, why=why)
                )
    live = explain.live_threads(db, ids, with_entries=False)
    found += (delivery for thread in live for delivery in _held(thread))
    return oldest_first(found)


def made_by(db: Connection, decision: Decision) -> list[DeliveryStatus]:
    """Return the deliveries of the message that a decision made, or of the digest that took its place."""
    posted = explain.message_of(db, decision.thread or "", decision.message or "", decision.at)
    own = [_of_message(each) for each in posted]
    if decision.kind == "in_message":
        is_late = any(each.status == "folded" for each in own)
        return own + (_first_digest(db, decision, "summary", is_late=True) if is_late else [])
    kind = "digest" if decision.kind == "in_digest" else "summary"
    digest = _first_digest(db, decision, kind, is_late=False)
    if not digest and _is_buffered(db, decision):
        why, to = f"it waits for the next {kind}", decision.receiver or ""
        return [
            DeliveryStatus(
                at=None, kind=kind, status="folded", receiver=to, alert_id=decision.alert_id, why=why
            )
        ]
    # A channel that takes digests only edits a post with the message itself.
    lanes = {(each.receiver, each.channel) for each in digest}
    return [each for each in own if (each.receiver, each.channel) not in lanes] + digest


def next_of(thread: Thread) -> Iterator[DeliveryStatus]:
    """Yield the next message of a thread that will notify, if one is due."""
    dues = [due for due in thread.upcoming() if due.kind not in ("refreshed", "acknowledged")]
    return _upcoming(thread, dues)


def _first_digest(db: Connection, decision: Decision, kind: str, *, is_late: bool) -> list[DeliveryStatus]:
    alert_id = str(decision.alert_id)
    found = [
        posted
        for posted in explain.digests(db, decision.at, [alert_id])
        if isinstance(digest := posted.message, Digest)
        and (digest.kind, digest.delayed_since is not None) == (kind, is_late)
        and (digest.instead_of or digest.receiver) == decision.receiver
        and alert_id in alert_ids_in(digest)
    ]
    first = [each for each in found if each.message.thread == found[0].message.thread]
    statuses = [_delivery(each, decision.alert_id, "") for each in first]
    if not is_late and any(each.status == "folded" for each in statuses):
        statuses += _first_digest(db, decision, "summary", is_late=True)
    return statuses


def _is_buffered(db: Connection, decision: Decision) -> bool:
    own = (each for each in threads.load_buffers(db) if each.receiver == decision.receiver)
    pending = (each.burst if decision.kind == "in_digest" else each.off_hours for each in own)
    return any(str(decision.alert_id) in item.alert_ids for each in pending for item in each.items.values())


def notice_statuses(db: Connection, rule: str, dag_id: str, since: datetime) -> list[DeliveryStatus]:
    return [_of_message(posted) for posted in explain.notices(db, rule, dag_id, since)]


def oldest_first(deliveries: Iterable[DeliveryStatus]) -> list[DeliveryStatus]:
    return sorted(deliveries, key=lambda delivery: delivery.at.timestamp() if delivery.at else float("inf"))


def _newest_covered(
    alerts: Sequence[AlertRecord], alert_ids: Collection[str], names: Collection[str]
) -> int | None:
    """Return the newest of `alerts` that a part of a digest covers. Old stored digests have no ids."""
    if alert_ids:
        return max((alert.id for alert in alerts if str(alert.id) in alert_ids), default=None)
    dag_ids = {name.partition(" ")[0] for name in names}
    return max((alert.id for alert in alerts if alert.labels.get("dag_id") in dag_ids), default=None)


def _of_message(posted: Posted) -> DeliveryStatus:
    message = posted.message
    assert isinstance(message, Message)
    why = f"in place of {message.instead_of}" if message.instead_of else message.why
    return _delivery(posted, int(message.heading.alert_id) if message.heading.alert_id else None, why)


def _delivery(posted: Posted, alert_id: int | None, why: str) -> DeliveryStatus:
    message, error = posted.message, posted.error
    status = "refused" if posted.status == "failed" else cast(DeliveryState, posted.status)
    if posted.status == "skipped":  # its error column holds the reason for skipping
        why, error = error or why, None
        status = "folded" if why == backlog.IN_SUMMARY else status
    return DeliveryStatus(
        at=message.at,
        kind=message.kind,
        status=status,
        receiver=message.receiver,
        channel=posted.channel,
        alert_id=alert_id,
        why=why,
        error=error,
    )


def _held(thread: Thread) -> Iterator[DeliveryStatus]:
    kind = "follow_up" if thread.notified else "opened"
    if thread.already_known:
        why = "the receiver was already notified of the run's failure"
        yield replace(_unsent(thread, None, kind, why), status="skipped")
    if thread.suppressed:
        yield _unsent(thread, None, kind, "it is silenced")
    yield from _upcoming(thread, [due for due in thread.upcoming() if due.kind != "refreshed"])


def _upcoming(thread: Thread, dues: Sequence[Due]) -> Iterator[DeliveryStatus]:
    if dues and (thread.notified or thread.unnotified):
        due = min(dues)
        why = "it is outside the active hours" if due.at == thread.waits_until else f"not due yet: {due.why}"
        yield _unsent(thread, due.at, due.kind, why)


def _unsent(thread: Thread, at: datetime | None, kind: str, why: str) -> DeliveryStatus:
    alert_id = int(thread.heading.alert_id)
    return DeliveryStatus(
        at=at, kind=kind, status="held", receiver=thread.receiver, alert_id=alert_id, why=why
    )
