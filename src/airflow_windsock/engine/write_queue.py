"""Takes the writes of all lanes to the store, in order of urgency and several to a transaction."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Lock, Thread
from typing import Any, TypeVar

from sqlalchemy.engine import Connection

from airflow_windsock.store.leases import Lease
from airflow_windsock.store.outbox import Lane

T = TypeVar("T")

WRITES_AT_ONCE = 16  # each write of the engine's pass may have to wait for that many


@dataclass
class _Write:
    apply: Callable[[Connection], Any]
    lane: Lane | None
    outcome: Future[Any] = field(default_factory=Future)


class WriteQueue:
    """The lanes' writes that wait for the lease. If each lane asked for it, a pass would wait behind all.

    The results of sends go first, so that a crash repeats few. Then come the lanes with a critical message.
    """

    def __init__(self, lease: Lease) -> None:
        self.critical_lanes: Collection[Lane] = ()
        self._lease = lease
        self._lock = Lock()
        self._waiting: list[_Write] = []
        self._has_thread = False

    def write(self, apply: Callable[[Connection], T], lane: Lane | None = None) -> T:
        """Returns or raises as `apply` does, once that is committed. It may be called a second time.

        With a `lane`, it waits for that lane's turn to begin a send.
        """
        write = _Write(apply, lane)
        with self._lock:
            if not self._has_thread:
                Thread(target=self._work, name="write queue", daemon=True).start()
                self._has_thread = True
            self._waiting.append(write)
        result: T = write.outcome.result()
        return result

    def _work(self) -> None:
        while writes := self._take():
            self._commit(writes)

    def _take(self) -> list[_Write]:
        with self._lock:
            self._waiting.sort(key=lambda each: (each.lane is not None, each.lane not in self.critical_lanes))
            taken, self._waiting = self._waiting[:WRITES_AT_ONCE], self._waiting[WRITES_AT_ONCE:]
            self._has_thread = bool(taken)
        return taken

    def _commit(self, writes: Sequence[_Write]) -> None:
        try:
            with self._lease.writing() as db:
                results = [write.apply(db) for write in writes]
        except BaseException as error:
            if len(writes) == 1:
                writes[0].outcome.set_exception(error)
            else:
                for write in writes:  # so that one lane's error fails no other's write
                    self._commit([write])
        else:
            for write, result in zip(writes, results, strict=True):
                write.outcome.set_result(result)
