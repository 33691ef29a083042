"""Empties the outbox. Each lane has a thread while it has work, so a dead channel delays no other."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import Event as Signal
from threading import Thread

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock import faults
from airflow_windsock.clock import Clock
from airflow_windsock.engine.addressing import Directory
from airflow_windsock.notifiers.channel import Delivery, DeliveryError, Receipt
from airflow_windsock.store import counters, outbox
from airflow_windsock.store.columns import digest
from airflow_windsock.store.lease import LeaseLostError, Tenure
from airflow_windsock.store.outbox import Addressed, Claimed, Lane

log = logging.getLogger(__name__)

LONGEST_BACKOFF = 300
LONGEST_RETRY_AFTER = 3600
STORE_RETRY = 0.5


@dataclass
class _Pace:
    """A lane rests after a failure, so that a backlog does not hammer a service that is down."""

    failures: int = 0
    resume_at: datetime | None = None


class Courier:
    def __init__(self, tenure: Tenure, directory: Directory, clock: Clock) -> None:
        self.directory = directory
        self._tenure = tenure
        self._clock = clock
        self._paces: dict[Lane, _Pace] = {}
        self._threads: dict[Lane, Thread] = {}
        self._stopping = Signal()

    def dispatch(self) -> None:
        """Starts on each lane that has something due. Returns at once."""
        with self._tenure.store.reading() as db:
            lanes = outbox.due_lanes(db, self._clock())
        for lane in lanes:
            if not (lane in self._threads and self._threads[lane].is_alive()) and not self._is_resting(lane):
                self._threads[lane] = Thread(target=self._drain, args=[lane], daemon=True)
                self._threads[lane].start()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))

    def stop(self) -> None:
        """Sends that are under way are finished and recorded."""
        self._stopping.set()

    def _is_resting(self, lane: Lane) -> bool:
        resume_at = self._paces.setdefault(lane, _Pace()).resume_at
        return resume_at is not None and self._clock() < resume_at

    def _drain(self, lane: Lane) -> None:
        try:
            while not self._stopping.is_set() and not self._is_resting(lane):
                with self._tenure.writing() as db:
                    claimed = outbox.claim(db, lane, self._clock())
                if claimed is None:
                    return
                self._deliver(lane, claimed)
        except LeaseLostError:
            pass
        except Exception as error:
            log.warning("Cannot work on the outbox of %s by %s: %s", *lane, faults.describe(error))

    def _deliver(self, lane: Lane, claimed: Claimed) -> None:
        delivery = Delivery(digest(claimed.message_id, *lane), claimed.message, claimed.receipt)
        try:
            receipt = self._send(lane, delivery)
        except DeliveryError as error:
            log.warning("Cannot tell %s by %s: %s", *lane, error)
            refusal = error
            self._record(lambda db: self._note_failure(db, lane, claimed, refusal))
        else:
            self._paces[lane] = _Pace()
            self._record(lambda db: self._note_sent(db, lane, claimed, receipt))

    def _send(self, lane: Lane, delivery: Delivery) -> Receipt:
        try:
            return self.directory.channel(lane).send(delivery)
        except DeliveryError:
            raise
        except Exception as error:
            # Only a channel knows which parts of its errors are secret.
            log.error("The %s channel raised %s\n%s", lane.channel, type(error).__name__, faults.place(error))
            raise DeliveryError(f"The channel raised {type(error).__name__}.") from None

    def _record(self, write: Callable[[Connection], None]) -> None:
        """Waits for a store that is down: a send that goes unrecorded is repeated."""
        while True:
            try:
                with self._tenure.writing() as db:
                    return write(db)
            except sa.exc.DBAPIError:
                if self._stopping.wait(STORE_RETRY):
                    raise

    def _note_sent(self, db: Connection, lane: Lane, claimed: Claimed, receipt: Receipt) -> None:
        if outbox.mark_sent(db, claimed.id, receipt, self._clock()):
            counters.increment(db, "deliveries", *lane, "sent")

    def _note_failure(self, db: Connection, lane: Lane, claimed: Claimed, error: DeliveryError) -> None:
        now = self._clock()
        counters.increment(db, "deliveries", *lane, "failed" if error.permanent else "retried")
        if error.permanent:
            outbox.mark_failed(db, claimed.id, str(error), now)
            refused = Addressed(claimed.message_id, lane, claimed.message)
            outbox.add(db, self.directory.address_fallback(db, refused), now)
            return
        pace = self._paces[lane]
        pace.failures += 1
        pace.resume_at = now + backoff(pace.failures, error.retry_after)
        outbox.postpone(db, claimed.id, str(error), now + backoff(claimed.attempt, error.retry_after))


def backoff(failures: int, retry_after: float | None) -> timedelta:
    doubled = min(2 ** min(failures - 1, 16), LONGEST_BACKOFF)
    return timedelta(seconds=max(doubled, min(retry_after or 0, LONGEST_RETRY_AFTER)))
