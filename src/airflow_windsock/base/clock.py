"""Defines the clock as a function, so that tests can supply the time."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone

Clock = Callable[[], datetime]

LONG_AGO = datetime(1900, 1, 1, tzinfo=timezone.utc)
NEVER = datetime.max.replace(tzinfo=timezone.utc)


def wall_clock() -> datetime:
    return datetime.now(timezone.utc)


class Every:
    """This timer is due at once, and then one period after each call of `done`."""

    def __init__(self, period: timedelta) -> None:
        self.period = period
        self._done_at: datetime | None = None

    def is_due(self, now: datetime) -> bool:
        return self._done_at is None or not self._done_at <= now < self._done_at + self.period

    def done(self, now: datetime) -> None:
        self._done_at = now
