"""The step from events to the outbox, which gets past an event that is refused."""

from collections.abc import Collection
from datetime import datetime, timedelta

from airflow_windsock.base.clock import LONG_AGO, Clock
from airflow_windsock.base.data_errors import is_refusal
from airflow_windsock.engine.alerting.bad_items import Fallback, RefusedEventsError
from airflow_windsock.engine.alerting.pipeline import COUNT_BATCH, Decider
from airflow_windsock.engine.channel_set import Directory
from airflow_windsock.engine.collector import Collector
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.store import revisions, set_aside, time_repairs
from airflow_windsock.store.leases import Tenure

# After this long, a pass leaves the rest of its events to the next, so that all its other steps get a turn.
LONGEST_COUNT = timedelta(seconds=10)
# Messages wait for the end of a backlog, so that it is told folded, but not for longer than this.
LONGEST_CATCH_UP = timedelta(seconds=30)


class Decisions:
    """Drives a `Decider`, and makes a new one whenever its memory may differ from the store."""

    def __init__(self, tenure: Tenure, clock: Clock) -> None:
        self.counted_until = LONG_AGO  # all that Airflow recorded before this has been counted
        self.has_backlog = True  # stored events may wait to be counted
        self._tenure = tenure
        self._clock = clock
        self._decider: Decider | None = None
        self._decided_at = self._notified_at = clock()
        self._amended: set[Snapshot] = set()
        self._batch = COUNT_BATCH
        self._fallback: Fallback | None = None  # for the next event, which has been refused

    def decide(self, directory: Directory, collector: Collector, dag_ids: Collection[str] | None) -> bool:
        """Counts new events and fills the outbox. Returns whether anything was put there.

        `dag_ids` is a new listing of Airflow's DAGs, if there is one.
        """
        now, known_until = self._clock(), collector.known_until or LONG_AGO
        kept, self._decider = self._decider, None  # until the work has succeeded
        if (
            kept is None
            or kept.directory is not directory
            or now < self._decided_at - time_repairs.CLOCK_SLACK
        ):
            kept, self.has_backlog = self._load(directory, now), True
        self._decided_at = now
        kept.obey(now)
        decider = self._count(kept, now, known_until)
        decider = self._amend(decider, [each.snapshot for each in collector.late], now)
        if dag_ids is not None and not self.has_backlog:
            decider.close_outside(dag_ids, now)
            with self._tenure.writing() as db:
                revisions.remove_unlisted(db)
        notified = False
        is_caught_up = collector.is_caught_up(now) and not self.has_backlog
        if is_caught_up or not self._notified_at <= now < self._notified_at + LONGEST_CATCH_UP:
            self._notified_at = now
            notified = decider.tell(now, min(self.counted_until, known_until))
        self._decider = decider
        return notified

    def _load(self, directory: Directory, now: datetime) -> Decider:
        self._fallback = None  # its event may have been counted by a commit whose reply was lost
        with self._tenure.writing() as db:
            time_repairs.redate_events(db, now)
            time_repairs.hasten_outbox(db, now)
        try:
            return Decider(self._tenure, directory, now)
        except ValueError:
            with self._tenure.writing() as db:
                set_aside.unreadable_rows(db, now)
            return Decider(self._tenure, directory, now)

    def _count(self, decider: Decider, now: datetime, known_until: datetime) -> Decider:
        while self.has_backlog:
            try:
                self.has_backlog = decider.count(now, known_until, self._batch, self._fallback)
            except RefusedEventsError as refused:
                self._narrow(refused)
                decider = Decider(self._tenure, decider.directory, now)
            else:
                # Slowly, as refused events often come together.
                self._batch, self._fallback = min(2 * self._batch, COUNT_BATCH), None
            if self._is_out_of_time(now):
                break
        if not self.has_backlog:
            self.counted_until = known_until
        return decider

    def _narrow(self, refused: RefusedEventsError) -> None:
        """Halves the batch until one event is left, and then tries less and less of that."""
        self._batch = max(refused.count // 2, 1)
        if refused.count > 1:
            return
        if refused.count and self._fallback is None:
            self._fallback = Fallback(refused.cause, by_rules=True)
        elif self._fallback and self._fallback.by_rules:
            self._fallback = self._fallback._replace(by_rules=False)
        else:
            # Nothing odd is left of the event, so the fault is not its own, and it must not be lost.
            raise refused.cause

    def _amend(self, decider: Decider, late: Collection[Snapshot], now: datetime) -> Decider:
        self._amended.intersection_update(late)
        for snapshot in set(late) - self._amended:
            if self.has_backlog or self._is_out_of_time(now):
                break
            try:
                decider.amend(snapshot, now)
            except Exception as error:
                if not is_refusal(error):
                    raise
                with self._tenure.writing() as db:
                    item = f"a snapshot of {snapshot.dag_id} in run {snapshot.run_id}"
                    set_aside.add(db, "count", item, error, now)
                decider = Decider(self._tenure, decider.directory, now)
            self._amended.add(snapshot)
        return decider

    def _is_out_of_time(self, began_at: datetime) -> bool:
        return self._clock() - began_at >= LONGEST_COUNT
