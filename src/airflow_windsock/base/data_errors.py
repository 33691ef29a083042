"""Distinguishes a bad item from a failing database, and finds the bad items of a batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import sqlalchemy as sa

T = TypeVar("T")

# Drivers class these as operational, though only a value is at fault.
_POSTGRESQL_TOO_LARGE = "54000"
_MYSQL_BAD_VALUE = (1153, 1292, 1366, 3819, 4025)  # too large, not a time, not text, against a check
_BAD_VALUE = (ArithmeticError, RecursionError, ValueError)
_BUG = (AssertionError, AttributeError, LookupError, TypeError)  # in code that meets an unexpected item


def is_refusal(error: Exception) -> bool:
    """Returns whether the same work would fail again, while work on other items could succeed.

    A database that is down, full, slow, read-only or without its tables refuses nothing: the work must wait.
    """
    if isinstance(error, sa.exc.DataError | sa.exc.IntegrityError):
        return True
    if isinstance(error, sa.exc.DBAPIError):
        state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)
        number = next(iter(getattr(error.orig, "args", ())), None)
        return state == _POSTGRESQL_TOO_LARGE or number in _MYSQL_BAD_VALUE
    if isinstance(error, sa.exc.StatementError):  # a value could not be bound
        return True
    return isinstance(error, _BAD_VALUE + _BUG)


def refused_among(items: Sequence[T], work: Callable[[Sequence[T]], object]) -> Iterator[tuple[T, Exception]]:
    """Does the work on all items that allow it, in order, and yields each of the others with its error.

    A batch that is refused is halved, so the work must leave nothing behind when it raises.
    """
    if not items:
        return
    try:
        work(items)
        return
    except Exception as error:
        if not is_refusal(error):
            raise
        refusal = error
    if len(items) == 1:
        yield items[0], refusal
    else:
        half = len(items) // 2
        yield from refused_among(items[:half], work)
        yield from refused_among(items[half:], work)
