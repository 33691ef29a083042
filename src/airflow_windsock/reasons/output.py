"""Finds a command's own output among the records of a task's log."""

import re
from collections.abc import Sequence

from airflow_windsock.reasons.lines import plain_lines
from airflow_windsock.reasons.model import FailedTry

# What the operators log before and after they relay the output.
_COMMAND = (
    "Running command: ",
    "Executing cmd: ",
    "Starting docker container from image ",
    "Spark-Submit cmd: ",
)
_EXITED = "Command exited with return code "
_TASK_FAILED = "Task failed with exception"
_AIRFLOW = re.compile(
    r"Output:$|Command output:$|::(?:end)?group::|Stopping docker container$|Tmp dir root location: "
    r"|Task instance (?:is )?in \w+ state|Pushing xcom|Exporting env vars: "
    r"|DAG bundles loaded: |Filling up the DagBag |Running <TaskInstance: |Executing <Task"
    r"|Starting attempt \d|Sending SIG\w+ signal to process group|Server indicated the task shouldn't"
)
_PROGRESS = re.compile(
    r"\d%\s?[|\[]|[█━▏▎▍▌▋▊▉■]{3}|\[[=#]{3,200}>?[ .-]{0,200}\]|\[Stage \d{1,9}:[=> ]"  # bars
    r"|\d{1,3}% {1,9}[\d.]{1,9} ?[kKMG]?i?B?(?:/s| {1,9}[\d.]{1,9}[ms])"  # rsync and wget
    r"|^ *% Total +% Received|^ *Dload +Upload|^[\d .:kMG-]{20,100}$|^[ .#=*_-]*$"  # curl, and rules
)
_AN_ERROR = re.compile(r"(?:ERROR|FATAL)\b|[Ee]rror: ")  # it may give a percentage, or follow a bar
_CURL_METER = re.compile(r"^[\d .:kMG-]{20,100}(?=curl: )")  # curl does not end it before an error


def before_task_failed(log: Sequence[str]) -> Sequence[str]:
    """Returns the records before the task's own traceback, which must not pass for a command's."""
    return log[: _last(log, _TASK_FAILED)]


def command_output(failure: FailedTry) -> list[str]:
    """Returns the lines of the last command that ran, from the exception or else from the log."""
    if failure.output:
        return readable(failure.output)
    records = before_task_failed(failure.log)
    records = records[: _last(records, _EXITED)]
    start = _last(records, _COMMAND)
    if start is not None:
        records = records[start + 1 :]
    return readable("\n".join(record for record in records if not _AIRFLOW.match(record)))


def logged_command(failure: FailedTry) -> str:
    """Returns the last command that an operator says it ran."""
    index = _last(failure.log, _COMMAND)
    return "" if index is None else failure.log[index]


def container_output(failure: FailedTry, container: str) -> list[str]:
    """Returns the lines that a pod's operator relayed from this container."""
    prefix = f"[{container}] "
    records = (record.removeprefix(prefix) for record in failure.log if record.startswith(prefix))
    return readable("\n".join(record.removeprefix("logs: ") for record in records))


def readable(text: str) -> list[str]:
    """Returns the lines, without colours, progress bars and empty ones."""
    lines = (_CURL_METER.sub("", line) for line in plain_lines(text))
    return [line for line in lines if not _PROGRESS.search(line) or _AN_ERROR.search(line)]


def _last(records: Sequence[str], start: str | tuple[str, ...]) -> int | None:
    return next((index for index in reversed(range(len(records))) if records[index].startswith(start)), None)
