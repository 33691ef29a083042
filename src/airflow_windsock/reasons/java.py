"""Finds the root cause in a Java stack trace, as Spark, JDBC and Py4J give them."""

import re

from airflow_windsock.reasons.lines import plain_lines
from airflow_windsock.reasons.model import FailedTry, Reason, hookimpl

_CLASS = r"(?:[a-z][\w$]{0,60}\.){1,15}(?=[A-Z])([\w$]{0,100}(?:Exception|Error|Throwable))\b"
_THROWN = re.compile(rf'(?:: |Caused by: |Exception in thread "[^"]{{0,200}}" |\w{{1,60}}: )?{_CLASS}')
_QUOTED = re.compile(rf"(?<![\w.$]){_CLASS}(?=: |$)")
_TRACE = re.compile(
    r"\n\s{1,20}at [\w$./<>@-]{1,500}\(|\n(?:Caused by)?: [a-z]\w{0,60}\.|Exception in thread \""
)
_LOST_TASK = re.compile(r"Job aborted due to stage failure: .{0,500}?\(TID \d+\)[^:]{0,200}: ")


@hookimpl
def windsock_reason(failure: FailedTry) -> Reason | None:
    return in_text(failure.error)


def in_text(text: str) -> Reason | None:
    """Returns the root cause of the last stack trace in the text."""
    if not _TRACE.search(text):
        return None
    chain: list[str] = []
    for line in plain_lines(text):
        if _THROWN.match(line):
            chain = [*chain[:1], line] if line.startswith("Caused by: ") else [line]
    if not chain:
        return None
    *outer, root = map(_innermost, chain)
    return Reason(root, tuple(each for each in outer if each != root))


def _innermost(line: str) -> str:
    """Returns the cause with which an exception's message ends, as Spark's does for a lost task."""
    quoted = list(_QUOTED.finditer(line))
    return _LOST_TASK.sub("", line[quoted[-1].start(1) :] if quoted else line.removeprefix("Caused by: "))
