"""Tracks one engine's health, and decides when an outage begins and ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from threading import Lock
from uuid import uuid4

from airflow_windsock.alerts.outages import Fault, Outage
from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import Clock
from airflow_windsock.config import Config
from airflow_windsock.engine.self_alert import faults
from airflow_windsock.engine.self_alert.direct_sender import DirectSender
from airflow_windsock.engine.self_alert.local_outage import LocalOutage
from airflow_windsock.engine.self_alert.shared_outage import SharedOutage, notified_if_due
from airflow_windsock.notifiers.channel import Host
from airflow_windsock.store import key_values, outages
from airflow_windsock.store.database import Store
from airflow_windsock.store.leases import Lease

log = logging.getLogger(__name__)

STEADY = timedelta(seconds=10)  # an outage ends after this long without a fault, not with one lucky pass


@dataclass(frozen=True)
class _LoopState:
    """What the engine's loop last reported. With neither a fault nor `working_since`, it stands by."""

    fault: Fault | None = None
    working_since: datetime | None = None
    failing_since: datetime | None = None  # nothing is known to have worked steadily since
    failed_at: datetime | None = None

    def after_pass(self, fault: Fault | None, now: datetime) -> "_LoopState":
        if fault:
            return _LoopState(fault, None, min(self.failing_since or now, now), now)
        working = replace(self, fault=None, working_since=min(self.working_since or now, now))
        return _LoopState(working_since=working.working_since) if working.is_steady(now) else working

    def is_steady(self, now: datetime) -> bool:
        return self.working_since is not None and now - self.working_since >= STEADY


class Monitor:
    """Takes the loop's reports, and sends the self-alert from `check`, which runs even if the loop hangs."""

    def __init__(self, host: Host, clock: Clock, outage_file: Path) -> None:
        self.config = Config()
        self.store: Store | None = None
        self._clock = clock
        self._lease: Lease | None = None  # the latest, which may be over
        self._health, self._conditions = _LoopState(), _LoopState()
        self._sender = DirectSender(host)
        self._total = SharedOutage(outages.OF_ALL_RULES, self._sender)
        self._partial = SharedOutage(outages.OF_SOME_RULES, self._sender)
        self._local = LocalOutage(outage_file, self._sender)
        self._started_at = clock()
        self._lock = Lock()
        self._faults = safe_errors.FaultLog(log.warning)

    def note_fault(self, fault: Fault) -> None:
        """Notes a fault that stops every rule."""
        self._health = self._health.after_pass(fault, self._clock())
        self._conditions = replace(self._conditions, fault=None, working_since=None)

    def note_pass(self, partial: Fault | None = None) -> None:
        """Notes a pass in which every rule worked, except those that a `partial` fault names."""
        now = self._clock()
        self._health = self._health.after_pass(None, now)
        self._conditions = self._conditions.after_pass(partial, now)

    def note_standby(self) -> None:
        self._health, self._conditions = replace(self._health, fault=None, working_since=None), _LoopState()

    def note_start(self, lease: Lease) -> None:
        """Notes a start. Call it before the first pass under a lease, which may kill the engine."""
        self._lease = lease
        self.note_standby()
        with self._updating() as now:
            self._total.count_start(lease, now)

    def note_stop(self, lease: Lease) -> None:
        """Notes that the engine is being stopped on purpose."""
        self.note_standby()
        with self._updating() as now:
            for shared in (self._total, self._partial):
                shared.withdraw(lease, now)

    def check(self, hung_for: timedelta | None = None) -> None:
        """Begins or resolves an outage, and sends what is due. It never raises."""
        with self._updating() as now:
            health = self._health
            if hung_for:
                fault = faults.UPGRADING if self.store and self.store.is_upgrading else faults.HANGING
                health = self._health = _LoopState(fault, None, health.failing_since or now - hung_for, now)
            if health.fault:
                self._fail(health.fault, health.failing_since or now, now)
            elif health.is_steady(now) and self._lease:
                self._local.resolve(now)
                self._total.resolve(self._lease, now)
                self._check_conditions(self._lease, now)
            elif health.working_since is None and (health.failing_since or self._local.current):
                self._check_active_engine(health, now)
        if health.fault is None:
            self._sender.read_connections(now)  # outside the lock, which the loop must not wait long for

    @contextmanager
    def _updating(self) -> Iterator[datetime]:
        with self._lock:
            now = self._clock()
            try:
                self._sender.configure(self.config)
                yield now
                self._faults.note(None)
            except Exception as error:
                self._faults.note(f"Cannot update the self-alert: {safe_errors.describe(error)}")
            if self.store:
                self._total.rescue(self.store, now)
                self._partial.rescue(self.store, now)
        self._sender.send_due(now)  # outside the lock, or a slow receiver would hold up the loop

    def _fail(self, fault: Fault, since: datetime, now: datetime) -> None:
        if self.store and fault is not faults.UPGRADING:
            try:
                notified = self._local.current is not None
                self._total.fail(self.store, self._lease, since, fault, now, notified=notified)
                return
            except Exception as error:
                fault = fault if fault is faults.HANGING else faults.of_store(error)
        if not (self._local.current or self._total.is_notified):
            outage = notified_if_due(Outage(id=uuid4().hex, since=since, fault=fault), self.config, now)
            if outage.notified is not None:
                self._local.begin(outage, now)

    def _check_conditions(self, lease: Lease, now: datetime) -> None:
        health = self._conditions
        if health.fault:
            since = health.failing_since or now
            self._partial.fail(lease.store, lease, since, health.fault, now, notified=False)
        elif health.is_steady(now):
            self._partial.resolve(lease, now)

    def _check_active_engine(self, health: _LoopState, now: datetime) -> None:
        """Resolves a standby's outage once the store shows that another engine works."""
        if self.store:
            with self.store.reading() as db:
                engine_status = key_values.ENGINE_STATUS.get(db)
            steady_at = (health.failed_at or self._started_at) + STEADY
            if engine_status and engine_status.passed_at and engine_status.passed_at >= steady_at:
                self._health, self._total.is_notified = _LoopState(), False
                self._local.resolve(now)
