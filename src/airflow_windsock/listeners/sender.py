"""Sends snapshots from a background thread, so that Airflow's threads wait briefly or not at all.

Only a separate thread puts one time limit on DNS, connecting and a slow answer together.
"""

import logging
import os
import time
from collections.abc import Callable
from functools import cache
from queue import Full, Queue
from threading import Event, Thread

from airflow_windsock.base.guard import never_raises
from airflow_windsock.host.ingest import workers_have_database
from airflow_windsock.ingest.snapshot import Snapshot

log = logging.getLogger(__name__)

# A process waits this long in all each minute, however many hooks and callbacks it runs.
WAIT_BUDGET = 1.8
BUDGET_PERIOD = 60
MAX_QUEUED = 1000


class SnapshotSender:
    """Queues snapshots for its thread, and limits how long callers wait for them."""

    def __init__(
        self, deliver: Callable[[Snapshot, bool], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._deliver = deliver
        self._clock = clock
        self._queue: Queue[tuple[Snapshot, bool, Event]] = Queue(MAX_QUEUED)
        self._budget = 0.0
        self._renews_at = clock()
        Thread(target=self._run, name="windsock-sender", daemon=True).start()

    def send(self, snapshot: Snapshot, *, wait: bool) -> None:
        done = Event()
        try:
            self._queue.put_nowait((snapshot, wait, done))
        except Full:
            _warn("too many are queued")
            return
        if wait and not self._wait_for(done):
            _warn("no answer came in time")

    def _wait_for(self, done: Event) -> bool:
        began = self._clock()
        if began >= self._renews_at:
            self._budget, self._renews_at = WAIT_BUDGET, began + BUDGET_PERIOD
        finished = done.wait(max(self._budget, 0))
        self._budget -= self._clock() - began
        return finished

    def _run(self) -> None:
        while True:
            snapshot, awaited, done = self._queue.get()
            with never_raises("send a snapshot"):
                self._deliver(snapshot, awaited)
            done.set()


def send_snapshot(snapshot: Snapshot, *, wait: bool) -> None:
    """Queue a snapshot. Pass `wait` in a process that may exit at any moment, ending the thread."""
    _snapshot_sender().send(snapshot, wait=wait)


@cache
def _snapshot_sender() -> SnapshotSender:
    return SnapshotSender(_deliver)


# A fork copies the queue and its lock, but not the thread.
os.register_at_fork(after_in_child=_snapshot_sender.cache_clear)


def _deliver(snapshot: Snapshot, awaited: bool) -> None:
    from airflow_windsock.ingest import client

    # An Airflow 2 worker need not reach the webserver, but it does reach the database. The scheduler
    # never opens the store: the processes that it forks would inherit the connections and locks.
    may_store = awaited and workers_have_database()
    try:
        client.post(snapshot.to_json().encode(), timeout=0.5 if may_store else 5)
    except client.IngestError as error:
        if not may_store:
            _warn(str(error))
            return
        from airflow_windsock.ingest.inbox import Inbox
        from airflow_windsock.installation import Installation

        Inbox(Installation.locate(), migrate=False).add(snapshot)


def _warn(reason: str) -> None:
    log.warning("Windsock will learn of this failure without its details: %s", reason)
