"""Stores what the reconciler finds, and what data checks report."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

from airflow_windsock.clock import Every
from airflow_windsock.dags import Dag
from airflow_windsock.events import Identity
from airflow_windsock.listeners.findings import Finding, read_report
from airflow_windsock.listeners.reconciler import Scan
from airflow_windsock.listeners.redaction import redacted, without_error_text
from airflow_windsock.listeners.snapshot import Snapshot
from airflow_windsock.listeners.witnesses import subject
from airflow_windsock.store import dags, events, notes, novelty, snapshots
from airflow_windsock.store.lease import Tenure
from airflow_windsock.store.statements import batches

log = logging.getLogger(__name__)

SCAN_EVERY = timedelta(seconds=2)
LIST_DAGS_EVERY = timedelta(seconds=15)
SNAPSHOT_LIFE = timedelta(minutes=15)  # one that Airflow has not confirmed by then was no failure
RECORD_BATCH = 5000


class Source(Protocol):
    def scan(
        self,
        position: Mapping[str, Any] | None,
        snapshots: Sequence[Snapshot],
        since: datetime,
        now: datetime,
    ) -> Scan: ...

    def dags(self, now: datetime) -> list[Dag]: ...


SourceFactory = Callable[[Callable[[Collection[Identity]], set[Identity]]], Source]


class Waiting(NamedTuple):
    id: int
    received_at: datetime
    snapshot: Snapshot


class Collector:
    def __init__(self, tenure: Tenure, make_source: SourceFactory) -> None:
        self.known_until: datetime | None = None
        self.late: list[Waiting] = []  # snapshots that no new event took; their event may be counted already
        self._tenure = tenure
        self._source = make_source(self._known)
        self._scans = Every(SCAN_EVERY)
        self._listings = Every(LIST_DAGS_EVERY)
        self._hurry = False
        self._newest_snapshot = 0
        with tenure.store.reading() as db:
            self._position = notes.POSITION.get(db)
            self._dags = dags.load(db)

    def is_due(self, now: datetime) -> bool:
        if self._hurry or self._scans.is_due(now):
            return True
        with self._tenure.store.reading() as db:
            return snapshots.newest_id(db) > self._newest_snapshot

    def collect(self, now: datetime, *, error_text: bool) -> None:
        self._hurry = False
        self._scans.done(now)
        with self._tenure.store.reading() as db:
            rows = snapshots.waiting(db)
            since = max(filter(None, (notes.INSTALLED_AT.get(db), notes.PRUNED_UNTIL.get(db))))
        self._newest_snapshot = max((id for id, _, _ in rows), default=0)
        reports = [(id, at, _read(body, error_text)) for id, at, body in rows]
        self._record({id: report for id, _, report in reports if isinstance(report, Finding)})
        waiting = [Waiting(id, at, report) for id, at, report in reports if isinstance(report, Snapshot)]

        scan = self._source.scan(self._position, [each.snapshot for each in waiting], since, now)
        found = scan.events if error_text else map(without_error_text, scan.events)
        for batch in batches(found, RECORD_BATCH):
            with self._tenure.writing() as db:
                events.record(db, novelty.judged(db, batch))

        taken = {subject(event) for event in scan.events if event.is_failure}
        self.late = [each for each in waiting if subject(each.snapshot) not in taken]
        kept = {each.id for each in self.late if each.received_at + SNAPSHOT_LIFE > scan.complete_until}
        if len(kept) < len(rows) or scan.position != self._position:
            with self._tenure.writing() as db:
                snapshots.remove(db, (id for id, _, _ in rows if id not in kept))
                notes.POSITION.put(db, scan.position)
        self._position, self._hurry, self.known_until = scan.position, scan.pending, scan.complete_until

    def list_dags(self, now: datetime) -> Collection[str] | None:
        """The ids of Airflow's DAGs, if it was time to read them."""
        if not self._listings.is_due(now):
            return None
        self._listings.done(now)
        current = {dag.dag_id: dag for dag in self._source.dags(now)}
        if current != self._dags:
            changed = [dag for dag in current.values() if dag != self._dags.get(dag.dag_id)]
            with self._tenure.writing() as db:
                dags.save(db, changed, removed=self._dags.keys() - current.keys())
            self._dags = current
        return current.keys()

    def _record(self, findings: Mapping[int, Finding]) -> None:
        for ids in batches(findings, RECORD_BATCH):
            with self._tenure.writing() as db:
                events.record(db, [findings[id].event() for id in ids])
                snapshots.remove(db, ids)

    def _known(self, identities: Collection[Identity]) -> set[Identity]:
        with self._tenure.store.reading() as db:
            return events.known(db, identities)


def _read(body: str, error_text: bool) -> Snapshot | Finding | None:
    try:
        report = read_report(body)
    except ValueError:
        log.warning("A stored snapshot is unreadable, so a failure may be told without its details.")
        return None
    # Whoever stored it may have had no configuration to follow.
    return redacted(report, error_text=error_text)
