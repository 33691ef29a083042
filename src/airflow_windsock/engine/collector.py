"""Stores as events the outcomes that the reconciler finds and the results that data checks send."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

from airflow_windsock.base import safe_errors
from airflow_windsock.base.data_errors import is_refusal, refused_among
from airflow_windsock.ingest.check_results import CheckResult, read_report
from airflow_windsock.ingest.redaction import redacted, without_error_text
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event, Identity
from airflow_windsock.model.safe_events import bare_forms, plausible
from airflow_windsock.reconciler.scanning import HOLD, Scan
from airflow_windsock.reconciler.snapshot_index import snapshot_key, snapshot_keys
from airflow_windsock.store import (
    dags,
    daily_totals,
    events,
    key_values,
    new_errors,
    run_ends,
    set_aside,
    snapshots,
    time_repairs,
)
from airflow_windsock.store.events import RECORD_BATCH
from airflow_windsock.store.leases import Lease
from airflow_windsock.store.statements import batches

log = logging.getLogger(__name__)

SCAN_EVERY = HOLD  # a failure that sends no snapshot waits that long in any case
LIST_DAGS_EVERY = timedelta(seconds=15)
SNAPSHOT_LIFE = timedelta(minutes=15)  # one that Airflow has not confirmed by then was no failure
BEHIND = timedelta(minutes=1)
_CLOCK_AHEAD = "This machine's clock is ahead of the database server's, so Airflow is read by the server's."


class OutcomeSource(Protocol):
    """What the collector needs of the reconciler."""

    def scan(
        self,
        position: Mapping[str, Any] | None,
        snapshots: Sequence[Snapshot],
        since: datetime,
        now: datetime,
    ) -> Scan: ...

    def dags(self, now: datetime) -> list[Dag]: ...


OutcomeSourceFactory = Callable[[Callable[[Collection[Identity]], set[Identity]]], OutcomeSource]


class Waiting(NamedTuple):
    id: int
    received_at: datetime
    snapshot: Snapshot


class Collector:
    """Runs the reconciler on the waiting snapshots, and stores its events and its position."""

    def __init__(self, lease: Lease, make_source: OutcomeSourceFactory) -> None:
        self.known_until: datetime | None = None
        self.late: list[Waiting] = []  # snapshots that no new event took; their event may be counted already
        self.amended: deque[Event] = deque()  # stored failures whose logs came late, until they are applied
        self._lease = lease
        self._source = make_source(self._known)
        self._clock_error = timedelta(0)
        self._clock_fault = safe_errors.FaultLog(log.warning)
        self._has_more = False
        self._caught_up_until: datetime | None = None
        self._newest_snapshot = 0
        self._reports: dict[tuple[int, datetime], Snapshot | CheckResult | None] = {}  # as they were parsed
        self._redaction: tuple[bool, bool] | None = None  # of those
        with lease.store.reading() as db:
            self._position = key_values.POSITION.get(db)
            self._dags = dags.load(db)

    @property
    def dag_count(self) -> int:
        return len(self._dags)

    def is_caught_up(self, now: datetime) -> bool:
        """Returns whether the reading is up to date, apart from the slices of large mapped tasks."""
        return self._caught_up_until is not None and now - self._clock_error - self._caught_up_until < BEHIND

    def has_more(self, newest_snapshot: int) -> bool:
        """Returns whether there is a reason to collect before the period is over."""
        return self._has_more or newest_snapshot > self._newest_snapshot

    def collect(self, now: datetime, *, error_text: bool, log_lines: bool = True) -> None:
        self._has_more = False
        since, now = self._span(now)
        reports = self._waiting_reports(error_text, log_lines)
        self._newest_snapshot = max((id for id, _, _ in reports), default=0)
        self._record({id: report for id, _, report in reports if isinstance(report, CheckResult)}, now)
        waiting = [Waiting(id, at, report) for id, at, report in reports if isinstance(report, Snapshot)]

        scan = self._source.scan(self._position, [each.snapshot for each in waiting], since, now)
        self.amended += scan.amended if error_text else map(without_error_text, scan.amended)
        found = scan.events if error_text else map(without_error_text, scan.events)
        self._store(found, max(now, since))
        self._store_repeated_marks([plausible(mark, max(now, since)) for mark in scan.marks])

        taken = {snapshot_key(event) for event in scan.events if event.is_failure}
        self.late = [each for each in waiting if taken.isdisjoint(snapshot_keys(each.snapshot))]
        kept = {each.id for each in self.late if each.received_at + SNAPSHOT_LIFE > scan.complete_until}
        if len(kept) < len(reports) or scan.position != self._position:
            with self._lease.writing() as db:
                snapshots.remove(db, (id for id, _, _ in reports if id not in kept))
                key_values.POSITION.put(db, scan.position)
            self._reports = {key: report for key, report in self._reports.items() if key[0] in kept}
        self._position, self._has_more, self.known_until = scan.position, scan.pending, scan.complete_until
        self._caught_up_until = scan.caught_up_until or scan.complete_until

    def list_dags(self, now: datetime) -> Collection[str]:
        """Stores Airflow's DAGs, and returns their ids."""
        current = {dag.dag_id: dag for dag in self._source.dags(now)}
        if current != self._dags:
            changed = [dag for dag in current.values() if dag != self._dags.get(dag.dag_id)]
            with self._lease.writing() as db:
                dags.save(db, changed, removed=self._dags.keys() - current.keys())
            self._dags = current
        return current.keys()

    def _waiting_reports(
        self, error_text: bool, log_lines: bool
    ) -> list[tuple[int, datetime, Snapshot | CheckResult | None]]:
        """Returns what tasks have sent. Each is parsed once, though it may wait for many passes."""
        parsed = self._reports if self._redaction == (error_text, log_lines) else {}
        with self._lease.store.reading() as db:
            keys = snapshots.arrivals(db)
            for id, at, body in snapshots.load(db, [id for id, at in keys if (id, at) not in parsed]):
                parsed[id, at] = _read(body, error_text, log_lines)
        self._reports = {key: parsed[key] for key in keys if key in parsed}
        self._redaction = error_text, log_lines
        return [(*key, report) for key, report in self._reports.items()]

    def _span(self, now: datetime) -> tuple[datetime, datetime]:
        """Returns the times to read between. A clock that is ahead would skip rows not yet written."""
        with self._lease.store.reading() as db:
            server_now = time_repairs.server_time(db)
            since = time_repairs.start_of_reading(db, now, server_now)
        self._clock_error = time_repairs.clock_error(now, server_now)
        self._clock_fault.note(_CLOCK_AHEAD if self._clock_error else None)
        now -= self._clock_error
        if since is None:
            with self._lease.writing() as db:
                since = time_repairs.lower_start_of_reading(db, now)
            log.warning("A clock has been ahead. Reading Airflow's tables again from %s.", since)
            self._position = None
        return since, now

    def _record(self, results: Mapping[int, CheckResult], now: datetime) -> None:
        for ids in batches(results, RECORD_BATCH):
            self._store((results[id].event(self._dags.get(results[id].dag_id)) for id in ids), now)
            with self._lease.writing() as db:
                snapshots.remove(db, ids)

    def _store(self, found: Iterable[Event], now: datetime) -> None:
        for batch in batches((plausible(event, now) for event in found), RECORD_BATCH):
            for event, error in refused_among(batch, self._store_all):
                self._store_bare(event, error, now)

    def _store_repeated_marks(self, marks: Sequence[Event]) -> None:
        """A run that is marked back to a state it had before gets no new event, but the totals follow it."""
        if not marks:
            return
        with self._lease.store.reading() as db:
            stored = events.load(db, [mark.identity for mark in marks])
            repeated = [mark for mark in marks if stored.get(mark.identity, mark).at < mark.at]
            new = run_ends.new_marks(db, repeated)
        if new:
            with self._lease.writing() as db:
                daily_totals.mark_stale(db, run_ends.add(db, new))

    def _store_bare(self, event: Event, cause: Exception, now: datetime) -> None:
        """Stores the first reduced form of the event that the store accepts. Raises if it accepts none."""
        forms = list(bare_forms(event))
        for form in forms:
            try:
                with self._lease.writing() as db:
                    if events.record(db, [form]):
                        set_aside.add(db, "store", set_aside.name_of(event), cause, now)
                return
            except Exception as error:
                if form is forms[-1] or not is_refusal(error):
                    raise

    def _store_all(self, batch: Sequence[Event]) -> None:
        with self._lease.store.reading() as db:  # outside the transaction, which may not idle for long
            flagged = new_errors.flagged(db, batch)
        with self._lease.writing() as db:
            events.record(db, flagged)

    def _known(self, identities: Collection[Identity]) -> set[Identity]:
        with self._lease.store.reading() as db:
            return events.known(db, identities)


def _read(body: str, error_text: bool, log_lines: bool) -> Snapshot | CheckResult | None:
    try:
        report = read_report(body)
    except ValueError:
        log.warning("A stored snapshot is unreadable, so a failure may be reported without its details.")
        return None
    # Whoever stored it may have had no configuration to follow.
    return redacted(report, error_text=error_text, log_lines=log_lines)
