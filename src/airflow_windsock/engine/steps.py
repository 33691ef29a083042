"""Defines `Step`, a periodic part of the engine's work that owns its period, its back-off and its fault."""

import logging
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta

from airflow_windsock.base import safe_errors
from airflow_windsock.store.leases import LeaseLostError

log = logging.getLogger(__name__)


class PartialError(Exception):
    """Raised by a step of which only some parts failed. The step has a fault, but does not back off."""

    def __init__(self, errors: Mapping[str, Exception]) -> None:
        """Takes the errors by action. Each action completes "Cannot ...", as a step's does."""
        super().__init__(*errors)
        self.errors = errors


class Step:
    """Work that is due once in a period, and whose failure stops no other work.

    Each failure in a row doubles the wait, from the period or `first_backoff` up to `longest_backoff`.
    """

    def __init__(
        self,
        action: str,
        period: timedelta,
        longest_backoff: timedelta | None = None,
        *,
        first_backoff: timedelta = timedelta(seconds=1),
    ) -> None:
        """Takes an `action` that completes "Cannot ..." in the fault's text."""
        self.action = action
        self.errors: Mapping[str, Exception] = {}  # of the last attempt, by what could not be done
        self.failing_since: datetime | None = None  # every attempt has had a fault since
        self.period = period
        self._first_backoff = max(period, first_backoff)
        self._longest_backoff = longest_backoff or period
        self._backoff: timedelta | None = None
        self._attempted_at: datetime | None = None
        self._wait: timedelta | None = None  # replaces the period until the next attempt
        self._log = safe_errors.FaultLog(log.error)

    @property
    def fault(self) -> str | None:
        return self._log.current

    def hurry(self, wait: timedelta = timedelta(0)) -> None:
        """Makes the next attempt due `wait` after the last one. A back-off is not cut short."""
        if self._backoff is None:
            self._wait = wait

    def is_due(self, now: datetime) -> bool:
        """Returns whether the wait since the last attempt is over, or the clock has gone back."""
        last, wait = self._attempted_at, self.period if self._wait is None else self._wait
        return last is None or not last <= now < last + wait

    def run(self, now: datetime, work: Callable[[], object]) -> bool:
        """Does the work if it is due, and returns whether it was done. Only a lost lease is raised."""
        if not self.is_due(now):
            return False
        backoff, self._backoff = self._backoff, None
        self._attempted_at, self._wait = now, None
        try:
            work()
        except LeaseLostError:
            raise
        except PartialError as partial:
            self._note(partial.errors, now)
        except Exception as error:
            doubled = 2 * backoff if backoff else self._first_backoff
            self._backoff = self._wait = min(doubled, self._longest_backoff)
            self._note({self.action: error}, now)
        else:
            self._note({}, now)
        return self._backoff is None

    def _note(self, errors: Mapping[str, Exception], now: datetime) -> None:
        self.errors = errors
        self.failing_since = min(self.failing_since or now, now) if errors else None
        fault = "; ".join(
            f"Cannot {action}: {safe_errors.describe(error)}" for action, error in errors.items()
        )
        self._log.note(fault or None, "".join(map(safe_errors.place, errors.values())))


def scaled_period(shortest: timedelta, longest: timedelta, share: float) -> timedelta:
    """Returns the period for work of `share` times the usual size, so that it takes no more of the time."""
    return min(max(share, 1) * shortest, longest)


def fault_of(steps: Iterable[Step]) -> str | None:
    """Returns the faults of several steps in one line."""
    return "; ".join(step.fault for step in steps if step.fault) or None
