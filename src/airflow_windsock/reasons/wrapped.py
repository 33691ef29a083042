"""Explains an error that wraps others by its root cause, and by the outer error if that adds anything."""

import re
from collections.abc import Sequence
from dataclasses import replace

from airflow_windsock.reasons.lines import first_line, one_line
from airflow_windsock.reasons.model import Reason

_HALF = 95  # characters for each of two errors in one summary
_SAYS_NOTHING = re.compile(r"RetryError: (?:RetryError\[)?<Future |\w{0,40}ExceptionGroup: |\w{1,200}$")


def reason_of_chain(errors: Sequence[str], root: Reason | None = None) -> Reason:
    """Returns the reason for errors from the outermost to the root cause, whose own reason is `root`."""
    *wrappers, innermost = errors
    root = root or Reason(first_line(innermost), key=innermost)
    outer = next((error for error in wrappers if not _SAYS_NOTHING.match(error)), None)
    if outer is None or outer == innermost:
        return root
    key = f"{outer}\n{root.key or root.summary}"
    message = first_line(innermost).partition(": ")[2]
    if message and message in outer:
        return replace(root, details=(first_line(outer), *root.details), key=key)
    halves = first_line(outer), root.summary
    summary = "{} (caused by {})".format(*(one_line(half, _HALF) for half in halves))
    shortened = (half for half in halves if len(half) > _HALF)
    return replace(root, summary=summary, details=(*shortened, *root.details), key=key)
