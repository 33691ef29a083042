"""How a try ended, by the end of its log. Only Airflow's own lines count: a task may print anything."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Raised(NamedTuple):
    type: str
    message: str


class Exited(NamedTuple):
    code: int  # negative for a signal


Ending = Raised | Exited

_FAILED = "Task failed with exception"
_SEGFAULT = re.compile(r"\s*\*+ Received SIGSEGV \*")
_SIGSEGV, _SIGTERM = -11, -15

_RECORD_START = re.compile(r"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.MULTILINE)
_OWN_LINE = re.compile(
    r"[^{\n]*\{(?:taskinstance|local_task_job_runner)\.py:\d+\} [A-Z]+ - (?P<text>.*)", re.DOTALL
)
_RETURN_CODE = re.compile(r"Task exited with return code (-?\d{1,3})\b(?! \(task deferral\))")
_CHAINED = re.compile(r"\n\n(?:During handling of the above|The above exception was the direct) .*\n+")
_EXCEPTION = re.compile(r"^(?:[\w<>]+\.)*(\w+)(?:: |$)", re.MULTILINE)


def of_records(records: Sequence[Mapping[str, Any]]) -> Ending | None:
    """From Airflow 3's structured log. An exception counts for more than the exit that follows it."""
    exited = None
    for record in reversed(records):
        event, details = str(record.get("event")), record.get("error_detail")
        if record.get("logger") != "task":
            continue
        if event in (_FAILED, "Top level error") and details:
            return Raised(str(details[0]["exc_type"]), str(details[0]["exc_value"]))  # then its causes
        if event.startswith("Process terminated by signal"):
            exited = Exited(int(record["signal"]))
        elif event in ("Process exited abnormally", "Task exited") and type(record.get("exit_code")) is int:
            exited = Exited(record["exit_code"])
        elif _SEGFAULT.match(event):
            exited = Exited(_SIGSEGV)
    return exited


def of_text(log: str) -> Ending | None:
    """From Airflow 2's log, in the default `log_format` or one that begins like it."""
    starts = [match.start() for match in _RECORD_START.finditer(log)]
    exited = None
    for start, end in reversed(list(zip(starts, [*starts[1:], None], strict=False))):
        own = _OWN_LINE.match(log[start:end])
        text = own["text"] if own else ""
        if text.startswith(_FAILED) and (raised := _last_exception(text)):
            return raised
        if code := _RETURN_CODE.match(text):
            exited = Exited(int(code[1]))
        elif text.startswith("Received SIGTERM"):
            exited = Exited(_SIGTERM)
        elif _SEGFAULT.match(text):
            exited = Exited(_SIGSEGV)
    return exited if exited != Exited(0) else None


def _last_exception(record: str) -> Raised | None:
    """Frames are indented, so the first line after them that is not begins the exception."""
    _, found, traceback = _CHAINED.split(record)[-1].partition("Traceback (most recent call last):\n")
    match = _EXCEPTION.search(traceback) if found else None
    return Raised(match[1], traceback[match.end() :].rstrip()) if match else None
