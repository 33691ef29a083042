"""The lease that picks the one engine which may write."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.store import tables
from airflow_windsock.store.database import SILENCE_SECONDS, Store


class LeaseLostError(Exception):
    """Another engine has taken over."""


class Lease:
    """One engine's time as the holder. Once lost it stays lost, along with all that the engine remembers."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.token = uuid4().hex
        # Threads queue here and not in the database, where each of a frozen engine's would get the row's
        # lock in turn and keep it for a term.
        self._turn = Lock()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that renews the lease and locks it, so nobody takes over before the commit."""
        with self._turn, self.store.writing() as db:
            renewal = (
                tables.lease.update()
                .where(tables.lease.c.holder == self.token)
                .values(beat=tables.lease.c.beat + 1)
            )
            if db.execute(renewal).rowcount != 1:
                raise LeaseLostError
            yield db

    def renew(self) -> None:
        with self.writing():
            pass

    def release(self) -> None:
        with self.writing() as db:
            db.execute(tables.lease.update().values(holder=None))


class LeaderElector:
    """Takes the lease once its beat has stood still for a term. No two machines' clocks are compared."""

    def __init__(self, store: Store, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.store = store
        self._monotonic = monotonic
        self._beat: int | None = None
        self._still_since = 0.0

    def try_acquire(self) -> Lease | None:
        # If the store is down the holder cannot beat either, so the term starts again.
        last_beat, self._beat = self._beat, None
        with self.store.reading() as db:
            holder, beat = db.execute(sa.select(tables.lease.c.holder, tables.lease.c.beat)).one()
        self._beat = beat
        if beat != last_beat:
            self._still_since = self._monotonic()
        if holder and self._monotonic() - self._still_since < SILENCE_SECONDS:
            return None
        lease = Lease(self.store)
        with self.store.writing() as db:
            claim = (
                tables.lease.update()
                .where(tables.lease.c.beat == beat)
                .values(holder=lease.token, beat=beat + 1)
            )
            return lease if db.execute(claim).rowcount == 1 else None


def holder(db: Connection) -> str | None:
    """The token of the tenure that last took the lease, unless it has resigned."""
    token: str | None = db.scalar(sa.select(tables.lease.c.holder))
    return token


@contextmanager
def writing_beside_engine(store: Store) -> Iterator[Connection]:
    """A transaction that runs between the engine's, for a command that writes the engine's tables."""
    with store.writing() as db:
        db.execute(sa.select(tables.lease.c.beat).with_for_update())
        yield db
