"""Finds how a try ended from its log. Only Airflow's own lines count, since a task may print anything."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple


class Raised(NamedTuple):
    type: str
    message: str


class Exited(NamedTuple):
    code: int  # negative for a signal


LogEnding = Raised | Exited

_FAILED = "Task failed with exception"
_SEGFAULT = re.compile(r"\s*\*+ Received SIGSEGV \*")
_PROCESS_STARTS = ("Starting attempt ", "Resuming after deferral")
_SIGSEGV, _SIGTERM = -11, -15

_RECORD_START = re.compile(r"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.MULTILINE)
_OWN_LINE = re.compile(
    r"\[?(?P<second>[\dT :-]{19})[^{\n]*\{(?:taskinstance|local_task_job_runner)\.py:\d+\}"
    r" [A-Z]+ - (?P<text>.*)",
    re.DOTALL,
)
_RETURN_CODE = re.compile(r"Task exited with return code (-?\d{1,3})\b(?! \(task deferral\))")
_CHAINED = re.compile(r"\n\n(?:During handling of the above|The above exception was the direct) .*\n+")
_EXCEPTION = re.compile(r"^(?:[\w<>]+\.)*(\w+)(?:: |$)", re.MULTILINE)


def of_records(records: Sequence[Mapping[str, Any]]) -> LogEnding | None:
    """Parse Airflow 3's structured log. An exception takes precedence over the exit that follows it."""
    exited = None
    for record in reversed(records):
        event, details = str(record.get("event")), record.get("error_detail")
        if record.get("logger") != "task" or record.get("chan"):  # Airflow 3.0's mark on what is printed
            continue
        if event in (_FAILED, "Top level error") and details:
            return Raised(str(details[0]["exc_type"]), str(details[0]["exc_value"]))  # then its causes
        if event.startswith("Process terminated by signal"):
            exited = Exited(int(record["signal"]))
        elif event in ("Process exited abnormally", "Task exited") and type(record.get("exit_code")) is int:
            exited = Exited(record["exit_code"] % 256)  # `sys.exit(-9)` is no signal
        elif _SEGFAULT.match(event):
            exited = Exited(_SIGSEGV)
    return exited


def of_text(log: str) -> LogEnding | None:
    """Parse Airflow 2's log, in the default `log_format` or one that begins like it."""
    exited = None
    for text in reversed(_own_records(log)):
        if text.startswith(_PROCESS_STARTS):  # a sensor or a deferred task has had others before
            break
        if text.startswith(_FAILED) and (raised := _last_exception(text)):
            return raised
        if code := _RETURN_CODE.match(text):
            exited = Exited(int(code[1]))
        elif text.startswith("Received SIGTERM"):
            exited = Exited(_SIGTERM)
        elif _SEGFAULT.match(text):
            exited = Exited(_SIGSEGV)
    return exited if exited != Exited(0) else None


def _own_records(log: str) -> list[str]:
    """Return the texts of Airflow's records. One that is out of order is from a log the task printed."""
    starts = [match.start() for match in _RECORD_START.finditer(log)]
    texts, latest = [], ""
    for start, end in pairwise([*starts, len(log)]):
        own = _OWN_LINE.match(log, start, end)
        if own and own["second"] >= latest:
            latest = own["second"]
            texts.append(own["text"])
    return texts


def _last_exception(record: str) -> Raised | None:
    """Return a traceback's last exception, which begins at the first unindented line after the frames."""
    _, found, traceback = _CHAINED.split(record)[-1].partition("Traceback (most recent call last):\n")
    match = _EXCEPTION.search(traceback) if found else None
    return Raised(match[1], traceback[match.end() :].rstrip()) if match else None
