"""Words for an unexpected exception that are safe to log, store and show."""

import re
import traceback

_URL = re.compile(r"\b([a-z][a-z0-9+.-]*://)\S+", re.IGNORECASE)


def describe(error: BaseException) -> str:
    """Its type and first line. An address may hold a password or be one, so none is kept."""
    cause = getattr(error, "orig", None) or error  # SQLAlchemy's wrapper adds the statement
    line = next(iter(str(cause).strip().splitlines()), "")
    return f"{type(cause).__name__}: " + _URL.sub(r"\1…", line)[:300]


def place(error: BaseException) -> str:
    """Its traceback, without the texts of the exceptions."""
    return "".join(traceback.format_tb(error.__traceback__))
