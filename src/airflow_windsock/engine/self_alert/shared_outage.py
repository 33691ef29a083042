"""Keeps an outage in the store, so that several engines notify people of it only once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.outages import Fault, Outage, messages
from airflow_windsock.config import Config
from airflow_windsock.engine.self_alert import faults
from airflow_windsock.engine.self_alert.direct_sender import DirectSender
from airflow_windsock.engine.steps import Step
from airflow_windsock.store import key_values, outages, outbox
from airflow_windsock.store.database import Store
from airflow_windsock.store.key_values import StoredValue
from airflow_windsock.store.leases import Lease, holder, writing_beside_engine
from airflow_windsock.store.outbox import Addressed

LONGEST_UNTRIED = timedelta(seconds=30)
RECENT = timedelta(minutes=1)

_Change = Callable[[Outage | None], Outage | None]


class SharedOutage:
    """An outage in the store. Any engine may change it, unless another holds the lease and is working.

    Its messages go to the outbox. The active engine may be too broken to deliver them, so a message that
    nobody has tried in time is taken out again and sent directly.
    """

    def __init__(self, stored: StoredValue[Outage | None], sender: DirectSender) -> None:
        self.is_notified = False  # as this engine last saw it
        self._stored = stored
        self._sender = sender
        self._queued: list[Addressed] = []
        self._queued_at: datetime | None = None
        self._resolving = Step("resolve the self-alert", RECENT, longest_backoff=timedelta(seconds=1))

    def count_start(self, lease: Lease, now: datetime) -> None:
        """Counts a start. A working engine clears the count, so it grows only while engines keep dying."""

        def change(outage: Outage | None) -> Outage:
            outage = outage or Outage(id=uuid4().hex, since=now, fault=faults.RESTARTING)
            if outage.starts and outage.notified is None:
                outage = self._notified_if_due(replace(outage, fault=faults.RESTARTING), now)
            return replace(outage, starts=outage.starts + 1)

        self._update(lease.store, lease, change, now)
        self.rescue(lease.store, now, timedelta(0))  # this engine may not live to empty the outbox

    def fail(
        self,
        store: Store,
        lease: Lease | None,
        since: datetime,
        fault: Fault,
        now: datetime,
        *,
        notified: bool,
    ) -> None:
        """Begins or continues the outage. `notified` means that this engine has notified people directly."""

        def change(outage: Outage | None) -> Outage:
            outage = replace(outage or Outage(id=uuid4().hex, since=since, fault=fault), starts=0)
            if outage.notified is not None:
                return outage
            outage = replace(outage, since=min(outage.since, since), fault=fault)
            return replace(outage, notified=()) if notified else self._notified_if_due(outage, now)

        self._update(store, lease, change, now)

    def resolve(self, lease: Lease, now: datetime) -> None:
        """Resolves the outage, and again once a minute, as another engine may have begun one since."""
        self._resolving.run(now, lambda: self._update(lease.store, lease, lambda _: None, now))

    def withdraw(self, lease: Lease, now: datetime) -> None:
        """Drops an outage of which nobody was notified, since a deliberate stop is no outage."""
        self._update(lease.store, lease, lambda outage: outage if outage and outage.notified else None, now)

    def rescue(self, store: Store, now: datetime, wait: timedelta = LONGEST_UNTRIED) -> None:
        """Takes over the messages that have waited too long in the outbox for their first attempt."""
        if not self._queued or self._queued_at is None:
            return
        is_overdue = now - self._queued_at >= wait
        with suppress(Exception), writing_beside_engine(store) as db:  # else they count as untried
            untried = outages.untried(db, self._queued)
            self._queued = list(untried.values())
            for id in untried if is_overdue else ():
                outbox.remove(db, id)
        if is_overdue:
            self._sender.add_addressed(self._queued)
            self._queued = []

    def _notified_if_due(self, outage: Outage, now: datetime) -> Outage:
        return notified_if_due(outage, self._sender.channel_set.config, now)

    def _update(self, store: Store, lease: Lease | None, change: _Change, now: datetime) -> None:
        # Not through the lease, whose lock may be held by a thread that hangs.
        with writing_beside_engine(store) as db:
            if _another_works(db, lease, now):
                return
            before = self._stored.get(db)
            after = change(before)
            if after:
                self._resolving.hurry()
            if after != before:
                self._stored.put(db, after)
            if after is None:
                due = messages(before, now, over=True) if before else []
            else:
                due = messages(after, now) if before is None or before.notified is None else []
            addressed = self._sender.channel_set.address_all(db, due)
            outbox.add(db, addressed, now)
        self.is_notified = after is not None and after.notified is not None
        if after and addressed:
            self._queued, self._queued_at = addressed, now


def _another_works(db: Connection, lease: Lease | None, now: datetime) -> bool:
    if holder(db) in (None, lease and lease.token):
        return False
    engine_status = key_values.ENGINE_STATUS.get(db)
    return bool(engine_status and engine_status.passed_at and now - engine_status.passed_at < RECENT)


def notified_if_due(outage: Outage, config: Config, now: datetime) -> Outage:
    """Returns the outage, with its receivers set if it has lasted long enough."""
    if now - outage.since < config.self_alert.after:
        return outage
    return replace(outage, notified=config.self_alert_receivers(outage.fault.rules))
