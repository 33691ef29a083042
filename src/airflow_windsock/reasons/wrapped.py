"""Explains an error that wraps others by its root cause, and by the outer error if that adds anything."""

import re
from collections.abc import Sequence
from dataclasses import replace

from airflow_windsock.reasons.lines import first_line, one_line
from airflow_windsock.reasons.model import Reason

_HALF = 95  # characters for each of two errors in one summary
_SENTENCE = 3  # words with which a message can stand alone, unlike a KeyError's
_SAYS_NOTHING = re.compile(
    r"RetryError: (?:RetryError\[)?<Future |\w{0,40}ExceptionGroup: "
    r"|(?:(?:Airflow(?:Fail)?)?Exception|RuntimeError|RetryError)$"
)


def reason_of_chain(errors: Sequence[str], root: Reason | None = None) -> Reason:
    """Returns the reason for errors from the outermost to the root cause, whose own reason is `root`."""
    *wrappers, innermost = errors
    root = root or Reason(first_line(innermost), key=innermost)
    outer = next((error for error in wrappers if not _SAYS_NOTHING.match(error)), None)
    if outer is None or outer == innermost:
        return root
    key = f"{outer}\n{root.key or root.summary}"
    if _passes_on(outer, first_line(innermost).partition(": ")[2]):
        return replace(root, details=(first_line(outer), *root.details), key=key)
    halves = first_line(outer), root.summary
    summary = "{} (caused by {})".format(*(one_line(half, _HALF) for half in halves))
    shortened = (half for half in halves if len(half) > _HALF)
    return replace(root, summary=summary, details=(*shortened, *root.details), key=key)


def _passes_on(outer: str, message: str) -> bool:
    """Returns whether the outer error repeats this message, and the message says enough without it."""
    is_whole = outer.partition(": ")[2] == message
    return bool(message) and (is_whole or (message in outer and len(message.split()) >= _SENTENCE))
