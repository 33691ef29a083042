"""Finds how a try ended from its log. Only Airflow's own lines count, since a task may print anything."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from airflow_windsock.reasons.exception_chain import MAX_CAUSES, Location, is_user_code
from airflow_windsock.reasons.tracebacks import last_traceback


class Raised(NamedTuple):
    type: str
    message: str
    causes: tuple[str, ...] = ()  # each as "Type: message", down to the root cause
    location: str | None = None


class Exited(NamedTuple):
    code: int  # negative for a signal


class Died(NamedTuple):
    """An abnormal exit whose code the log's store has not kept, as Elasticsearch's reader does not."""

    by_signal: bool


LogEnding = Raised | Exited | Died

TASK_FAILED = "Task failed with exception"
_SEGFAULT = re.compile(r"\s*\*+ Received SIGSEGV \*")
_PROCESS_STARTS = ("Starting attempt ", "Resuming after deferral")
_SIGKILL, _SIGSEGV, _SIGTERM = -9, -11, -15

RECORD_START = re.compile(r"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.MULTILINE)
_OWN_LINE = re.compile(
    r"\[?(?P<second>[\dT :-]{19})[^{\n]*\{(?:taskinstance|local_task_job_runner)\.py:\d+\}"
    r" [A-Z]+ - (?P<text>.*)",
    re.DOTALL,
)
_RETURN_CODE = re.compile(r"Task exited with return code (-?\d{1,3})\b(?! \(task deferral\))")
# Airflow's reader may have dropped the empty lines.
_CHAINED = re.compile(r"\n(?:During handling of the above|The above exception was the direct) .*\n+")
_EXCEPTION = re.compile(r"^(?:[\w<>]+\.)*(\w+)(?:: |$)", re.MULTILINE)


def of_records(records: Sequence[Mapping[str, Any]]) -> LogEnding | None:
    """Parse Airflow 3's structured log. An exception takes precedence over the exit that follows it."""
    exited: LogEnding | None = None
    for record in filter(is_own, reversed(records)):
        event = str(record.get("event"))
        if details := failure_details(record):
            return _of_details(details)
        if event.startswith("Process terminated by signal"):
            code = record.get("signal") or (_SIGKILL if "out of memory" in event else None)
            exited = Exited(int(code)) if code else Died(by_signal=True)
        elif event in ("Process exited abnormally", "Task exited") and type(record.get("exit_code")) is int:
            exited = Exited(record["exit_code"] % 256)  # `sys.exit(-9)` is no signal
        elif event == "Process exited abnormally":
            exited = Died(by_signal=False)
        elif _SEGFAULT.match(event):
            exited = Exited(_SIGSEGV)
    return exited


def is_own(record: Mapping[str, Any]) -> bool:
    """Whether Airflow 3 itself wrote a record. `chan` is Airflow 3.0's mark on what a task printed."""
    return record.get("logger") == "task" and not record.get("chan")


def failure_details(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the exception that failed the task and then its causes, if this is Airflow 3's record of it."""
    details = record.get("error_detail")
    is_failure = is_own(record) and record.get("event") in (TASK_FAILED, "Top level error")
    return details if is_failure and isinstance(details, list) else []


def of_text(log: str) -> LogEnding | None:
    """Parse Airflow 2's log, in the default `log_format` or one that begins like it."""
    exited = None
    for text in reversed(_own_records(log)):
        if text.startswith(_PROCESS_STARTS):  # a sensor or a deferred task has had others before
            break
        if text.startswith(TASK_FAILED) and (raised := _last_exception(text)):
            return raised
        if code := _RETURN_CODE.match(text):
            exited = Exited(int(code[1]))
        elif text.startswith("Received SIGTERM"):
            exited = Exited(_SIGTERM)
        elif _SEGFAULT.match(text):
            exited = Exited(_SIGSEGV)
    return exited if exited != Exited(0) else None


def _of_details(details: Sequence[Mapping[str, Any]]) -> Raised:
    chain = list(details)
    while members := chain[-1].get("exceptions"):  # of a group, for which its first stands
        chain += members[0]
    frames = (frame for each in reversed(chain) for frame in reversed(each.get("frames") or ()))
    frame = next((frame for frame in frames if is_user_code(frame["filename"])), None)
    causes = [": ".join(filter(None, (each["exc_type"], each["exc_value"]))) for each in chain[1:]]
    return Raised(
        str(chain[0]["exc_type"]),
        str(chain[0]["exc_value"]),
        _outermost_and_root(causes),
        str(Location(frame["filename"], frame["lineno"], frame["name"])) if frame else None,
    )


def _outermost_and_root(causes: Sequence[str]) -> tuple[str, ...]:
    return (*causes[:-1][: MAX_CAUSES - 1], *causes[-1:])


def _own_records(log: str) -> list[str]:
    """Return the texts of Airflow's records. One that is out of order is from a log the task printed."""
    starts = [match.start() for match in RECORD_START.finditer(log)]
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
    if match is None:
        return None
    raised = Raised(match[1], traceback[match.end() :].rstrip())
    if whole := last_traceback(record.split("\n")):
        location = str(whole.location) if whole.location else None
        return raised._replace(causes=_outermost_and_root(whole.errors[1:]), location=location)
    return raised
