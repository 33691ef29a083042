"""Sends the outbox's messages through their channels, and retries those that fail."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from threading import Event as Signal
from threading import Thread

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.messages import Digest
from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import Clock, Every
from airflow_windsock.engine import catch_up
from airflow_windsock.engine.channel_set import NO_CHANNEL, ChannelSet, wants
from airflow_windsock.engine.store_queue import StoreQueue
from airflow_windsock.notifiers.attempt import attempt
from airflow_windsock.notifiers.channel import CLOSINGS, Delivery, DeliveryError, Receipt
from airflow_windsock.store import backlog, counters, outbox
from airflow_windsock.store.columns import hash_of
from airflow_windsock.store.leases import Lease, LeaseLostError, writing_beside_engine
from airflow_windsock.store.outbox import Addressed, Claimed, Lane, Priority

log = logging.getLogger(__name__)

LONGEST_BACKOFF = 300
LONGEST_RETRY_AFTER = 3600
STORE_RETRY = 0.5
FRESH_LEASE = 2  # seconds after a renewal, too few for another engine to take over
IN_FLIGHT = timedelta(seconds=20)  # for how long a request that was given up may still arrive
REARRANGE_EVERY = timedelta(minutes=1)


@dataclass
class _LanePause:
    """A lane's pause after failures, which keeps a backlog from flooding a service that is down."""

    # One message that fails again and again says nothing of the service, so only different ones count.
    failed_ids: set[int] = field(default_factory=set)
    resume_at: datetime | None = None


class DeliveryWorker:
    """Empties the outbox, with a thread for each lane that has work, so a dead channel delays no other."""

    def __init__(self, lease: Lease, channel_set: ChannelSet, clock: Clock) -> None:
        self.channel_set = channel_set
        self._lease = lease
        self._queue = StoreQueue(lease)
        self._clock = clock
        self._pauses: dict[Lane, _LanePause] = {}
        self._restated_at: dict[Lane, datetime] = {}
        self._threads: dict[Lane, Thread] = {}
        self._stopping = Signal()

    def start_sends(self) -> None:
        """Starts a thread for each lane that has something due, and returns at once."""
        with self._lease.store.reading() as db:
            due = outbox.due_lanes(db, self._clock())
            lanes = [*due, *filter(self._must_restate, self.channel_set.restating.keys() - due.keys())]
            idle = [lane for lane in lanes if not (self._is_busy(lane) or self._is_paused(lane))]
            stale = catch_up.stale_lanes(db, idle, self._clock())
        self._queue.critical_lanes = {lane for lane in due if due[lane] == Priority.CRITICAL}
        for lane in idle:
            self._threads[lane] = Thread(target=self._drain, args=[lane, lane in stale], daemon=True)
            self._threads[lane].start()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))

    def stop(self) -> None:
        """Starts no more sends. Those in progress are finished and recorded."""
        self._stopping.set()

    def _is_busy(self, lane: Lane) -> bool:
        return lane in self._threads and self._threads[lane].is_alive()

    def _is_paused(self, lane: Lane) -> bool:
        resume_at = self._pauses.setdefault(lane, _LanePause()).resume_at
        # A pause longer than any that is set means that the clock has gone back.
        return (
            resume_at is not None and 0 < (resume_at - self._clock()).total_seconds() <= LONGEST_RETRY_AFTER
        )

    def _must_restate(self, lane: Lane) -> bool:
        period, last = self.channel_set.restating.get(lane), self._restated_at.get(lane)
        return period is not None and not (last and last <= self._clock() < last + period)

    def _drain(self, lane: Lane, is_stale: bool) -> None:
        rearranging = Every(REARRANGE_EVERY)
        if not is_stale:
            rearranging.done(self._clock())
        try:
            while not self._stopping.is_set() and not self._is_paused(lane):
                if self._must_restate(lane):
                    self._restate(lane)
                if rearranging.is_due(now := self._clock()):
                    rearranging.done(now)
                    with suppress(DeliveryError):  # the channel is gone, as each of its messages will say
                        catch_up.rearrange(self._queue, lane, self.channel_set.channel(lane), now)
                claimed = self._claim(lane)
                if claimed is None:
                    return
                if lane.channel == NO_CHANNEL and lane.receiver in self.channel_set.config.receivers:
                    self._queue.write(partial(self._readdress, claimed))
                    continue
                error = self._deliver(lane, claimed)
                # Critical messages that always fail must not use up every attempt of a paused lane.
                fails_again = error and not error.retry_after and claimed.is_critical and claimed.attempt > 1
                if fails_again and self._is_paused(lane) and (other := self._claim(lane, Priority.NORMAL)):
                    self._deliver(lane, other)
        except LeaseLostError:
            pass
        except Exception as error:
            log.warning("Cannot work on the outbox of %s by %s: %s", *lane, safe_errors.describe(error))

    def _claim(self, lane: Lane, highest: Priority = Priority.CRITICAL) -> Claimed | None:
        pause = self._pauses[lane]
        resumes = pause.resume_at is not None and pause.resume_at <= self._clock()

        def claim(db: Connection) -> tuple[Claimed | None, bool]:
            if self._stopping.is_set():  # it may have been set while this claim waited
                return None, False
            now = self._clock()
            if resumes:
                backlog.hasten_critical(db, lane, now)  # so that they are first if the service is back
            claimed = outbox.claim(db, lane, now, highest)
            return claimed, not claimed and backlog.has_due(db, lane, Priority.SUMMARY, now)

        claimed, is_summary_due = self._queue.write(claim, lane)
        if resumes:
            pause.resume_at = None
        if not is_summary_due:
            return claimed
        with self._queue.reading() as db:
            return catch_up.summary(db, lane, self._clock())

    def _restate(self, lane: Lane) -> None:
        """Sends the lane's open alerts again. It runs between sends, so it cannot overtake a closing."""
        self._restated_at[lane] = self._clock()
        channel = self.channel_set.channel(lane)
        with self._queue.reading() as db:
            last = [
                each for each in outbox.last_of_live_threads(db, lane) if each.message.kind not in CLOSINGS
            ]
            if channel.restate_closings_for:
                last += outbox.sent_since(db, lane, CLOSINGS, self._clock() - channel.restate_closings_for)
        self._queue.write(lambda db: None)  # to be sure of the lease
        deliveries = [self.channel_set.delivery(hash_of(id, *lane), sent, {}) for id, _, sent in last]
        try:
            if deliveries:
                attempt(lambda: channel.restate(deliveries), channel.time_limit)
        except DeliveryError as error:
            log.warning("Cannot send the open alerts again to %s by %s: %s", *lane, error)
            self._record(lambda db: counters.increment(db, "deliveries", *lane, "retried"))

    def _readdress(self, claimed: Claimed, db: Connection) -> None:
        """Addresses a retried message to a receiver that has since been added to the configuration."""
        outbox.remove(db, claimed.id)
        outbox.add(db, self.channel_set.address_late(db, claimed.message_id, claimed.message), self._clock())

    def _deliver(self, lane: Lane, claimed: Claimed) -> DeliveryError | None:
        """Sends a message and records the result. This engine may freeze and be replaced at any point."""
        if self._lease.seconds_since_renewal() > FRESH_LEASE:
            self._lease.renew()
        try:
            return self._send(lane, claimed)
        except LeaseLostError:
            self._close_again(lane, claimed)
            raise

    def _close_again(self, lane: Lane, claimed: Claimed) -> None:
        """Has the next engine repeat a pager's closing, which this engine's late message may have undone."""
        channel = self.channel_set.channel(lane)
        # Where alerts must be restated, a stray one expires.
        if channel.settings.is_pager and not channel.restate_every and claimed.message.kind not in CLOSINGS:
            with writing_beside_engine(self._lease.store) as db:
                outbox.repeat_last(db, lane, claimed.message.thread, CLOSINGS, self._clock() + IN_FLIGHT)

    def _send(self, lane: Lane, claimed: Claimed) -> DeliveryError | None:
        id = hash_of(claimed.message_id, *lane)
        delivery = self.channel_set.delivery(
            id, claimed.message, claimed.receipt, overtaken=claimed.overtaken
        )
        try:
            channel = self.channel_set.channel(lane)
            if claimed.overtaken and channel.tracks_state:
                # An opening that came after its closing would stay open for ever.
                delivery.note_skipped("a later message of its alert has arrived")
                receipt = claimed.receipt
            elif claimed.summarizes and not (_lists_any(claimed) and wants(channel, claimed.message)):
                reason = catch_up.ALERT_IS_OVER
                self._record(lambda db: catch_up.skip(db, lane, claimed.summarizes, reason, self._clock()))
                return None
            else:
                receipt = attempt(lambda: channel.send(delivery), channel.time_limit)
        except DeliveryError as error:
            log.warning("Cannot notify %s by %s: %s", *lane, error)
            refusal = error
            self._record(lambda db: self._note_failure(db, lane, claimed, refusal))
            return error
        self._pauses[lane] = _LanePause()
        for warning in delivery.flaws.values():
            log.warning("Notified %s by %s, with a warning. %s", *lane, warning)
        self._record(lambda db: self._note_done(db, lane, claimed, receipt, delivery))
        return None

    def _record(self, write: Callable[[Connection], object]) -> None:
        """Writes a send's result, and waits if the store is down, since an unrecorded send is repeated."""
        while True:
            try:
                self._queue.write(write)
                return
            except (sa.exc.DBAPIError, sa.exc.TimeoutError):
                if self._stopping.wait(STORE_RETRY):
                    raise

    def _note_done(
        self, db: Connection, lane: Lane, claimed: Claimed, receipt: Receipt, delivery: Delivery
    ) -> None:
        warnings, claimed = delivery.flaws, self._with_row(db, lane, claimed)
        if delivery.skipped:
            if outbox.mark_skipped(db, claimed.id, "; ".join(delivery.skipped), self._clock()):
                counters.increment(db, "deliveries", *lane, "skipped")
        elif outbox.mark_sent(db, claimed.id, receipt, self._clock(), " ".join(warnings.values()) or None):
            counters.increment(db, "deliveries", *lane, "partial" if "recipients" in warnings else "sent")
            if "template" in warnings:
                counters.increment(db, "template_faults", *lane)

    def _note_failure(self, db: Connection, lane: Lane, claimed: Claimed, error: DeliveryError) -> None:
        now = self._clock()
        counters.increment(db, "deliveries", *lane, "failed" if error.permanent else "retried")
        if error.permanent or error.progress:
            claimed = self._with_row(db, lane, claimed)
        if error.permanent:
            outbox.mark_failed(db, claimed.id, str(error), now)
            refused = Addressed(claimed.message_id, lane, claimed.message)
            outbox.add(db, self.channel_set.address_fallback(db, refused), now)
            return
        if not error.progress:  # a service that took a part of the message is not down
            pause = self._pauses[lane]
            pause.failed_ids.add(claimed.id)
            pause.resume_at = now + backoff(len(pause.failed_ids), error.retry_after)
        due_at = now + backoff(claimed.attempt, error.retry_after)
        outbox.postpone(db, claimed, str(error), due_at, error.progress)

    def _with_row(self, db: Connection, lane: Lane, claimed: Claimed) -> Claimed:
        """Gives a summary that has reached its service a row of its own."""
        if claimed.summarizes and (id := catch_up.store_summary(db, lane, claimed, self._clock())):
            return replace(claimed, id=id, attempt=1, summarizes=())
        return claimed


def _lists_any(summary: Claimed) -> bool:
    return isinstance(summary.message, Digest) and bool(summary.message.groups)


def backoff(failures: int, retry_after: float | None) -> timedelta:
    doubled = min(2 ** min(failures - 1, 16), LONGEST_BACKOFF)
    return timedelta(seconds=max(doubled, min(retry_after or 0, LONGEST_RETRY_AFTER)))
