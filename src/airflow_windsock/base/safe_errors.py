"""Describes an unexpected exception in a form that is safe to log, store and show."""

import re
import traceback
from collections.abc import Callable

_URL = re.compile(r"\b([a-z][a-z0-9+.-]*://)\S+", re.IGNORECASE)


def describe(error: BaseException) -> str:
    """Returns the exception's type and first line, without URLs, which may hold a secret or be one."""
    cause = getattr(error, "orig", None) or error  # SQLAlchemy's wrapper adds the statement
    line = next(iter(str(cause).strip().splitlines()), "")
    line = line.replace("\0", "").encode(errors="backslashreplace").decode()  # or the store would refuse it
    return f"{type(cause).__name__}: " + _URL.sub(r"\1…", line)[:300]


def place(error: BaseException) -> str:
    """Returns the traceback without the exceptions' messages."""
    return "".join(traceback.format_tb(error.__traceback__))


class FaultLog:
    """Logs a fault when it begins or changes, and not at each attempt that meets it."""

    def __init__(self, log: Callable[..., None]) -> None:
        self.current: str | None = None
        self._log = log

    def note(self, fault: str | None, detail: str = "") -> None:
        """Records the current fault, or None when there is none."""
        if fault and fault != self.current:
            self._log("%s", f"{fault}\n{detail}".rstrip())
        self.current = fault
