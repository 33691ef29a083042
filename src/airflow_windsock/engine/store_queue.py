"""Shares the store among the lanes, so that however many are at work, the engine's pass still gets to it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from heapq import nsmallest
from threading import Lock, Semaphore, Thread
from typing import Any, TypeVar

from sqlalchemy.engine import Connection

from airflow_windsock.store.leases import Lease
from airflow_windsock.store.outbox import Lane

T = TypeVar("T")

WRITES_AT_ONCE = 8  # each write of the engine's pass may have to wait for that many
READS_AT_ONCE = 2  # which leaves most of the store's connections to the pass


@dataclass(eq=False)
class _Write:
    apply: Callable[[Connection], Any]
    lane: Lane | None
    outcome: Future[Any] = field(default_factory=Future)


class StoreQueue:
    """The lanes' reads and writes that wait for the store. One thread writes, several to a transaction.

    The results of sends go first, so that a crash repeats few. Then come the lanes with a critical message.
    """

    def __init__(self, lease: Lease) -> None:
        self.critical_lanes: Collection[Lane] = ()
        self._lease = lease
        self._readers = Semaphore(READS_AT_ONCE)
        self._lock = Lock()
        self._waiting: list[_Write] = []
        self._has_thread = False

    def write(self, apply: Callable[[Connection], T], lane: Lane | None = None) -> T:
        """Returns or raises as `apply` does, once that is committed. `apply` may be undone and run again.

        With a `lane`, it waits for that lane's turn. Without one, it goes first.
        """
        write = _Write(apply, lane)
        with self._lock:
            if not self._has_thread:
                Thread(target=self._work, name="store queue", daemon=True).start()
                self._has_thread = True
            self._waiting.append(write)
        result: T = write.outcome.result()
        return result

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Gives a connection for a long read, which must not hold the lease."""
        with self._readers, self._lease.store.reading() as db:
            yield db

    def _work(self) -> None:
        undone: list[_Write] = []
        while writes := undone or self._take():
            undone = self._commit(writes)

    def _take(self) -> list[_Write]:
        with self._lock:
            # The longest waiting is always among them, so that no lane starves.
            taken = self._waiting[:1] + nsmallest(WRITES_AT_ONCE - 1, self._waiting[1:], key=self._rank)
            for write in taken:
                self._waiting.remove(write)
            self._has_thread = bool(taken)
        return sorted(taken, key=self._rank)

    def _rank(self, write: _Write) -> int:
        return 0 if write.lane is None else 1 if write.lane in self.critical_lanes else 2

    def _commit(self, writes: Sequence[_Write]) -> list[_Write]:
        """Returns the writes that were undone by another's error."""
        results, at_fault = [], writes
        try:
            with self._lease.writing() as db:
                for write in writes:
                    at_fault = [write]
                    results.append(write.apply(db))
                at_fault = writes
        except BaseException as error:
            for write in at_fault:
                write.outcome.set_exception(error)
            return [write for write in writes if write not in at_fault]
        for write, result in zip(writes, results, strict=True):
            write.outcome.set_result(result)
        return []
