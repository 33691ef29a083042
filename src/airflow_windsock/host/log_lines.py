"""Picks from a try's log the texts that its operator and its code wrote, without Airflow's own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from airflow_windsock.host.log_parsing import TASK_FAILED, failure_details, is_own

_HEADER = re.compile(
    r"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d[^{\n]{0,40}\{([\w.]+):\w+\} ([A-Z]+) - ", re.MULTILINE
)
_OWN_FILES = {
    "job.py",
    "local_task_job_runner.py",
    "standard_task_runner.py",
    "task_command.py",
    "taskinstance.py",
    "warnings.py",
}
_PRINTED = ("task.stdout", "task.stderr")


def of_records(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """Pick from Airflow 3's structured log, up to and with the record of the task's exception."""
    end = next((i for i in reversed(range(len(records))) if failure_details(records[i])), len(records))
    texts = [str(record.get("event")) for record in records[:end] if _is_the_tasks(record)]
    if end == len(records):
        return texts
    raised = failure_details(records[end])[0]
    if raised.get("exc_type") == "CalledProcessError":
        # Printed lines are dated when the supervisor gets to them. One that quotes the error is a callback's.
        printed = (str(record.get("event")) for record in records[end:] if _is_printed(record))
        texts += (text for text in printed if str(raised.get("exc_value")) not in text)
    return [*texts, TASK_FAILED]


def of_text(log: str) -> list[str]:
    """Pick from Airflow 2's log, up to and with the record of the task's exception."""
    parts = _HEADER.split(log)
    texts: list[str] = []
    end = None
    for file, level, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if file == "taskinstance.py" and text.startswith(TASK_FAILED):
            end = len(texts)
        elif file not in _OWN_FILES and level != "DEBUG":
            texts.append(text.rstrip("\n"))
    return texts if end is None else [*texts[:end], TASK_FAILED]


def _is_the_tasks(record: Mapping[str, Any]) -> bool:
    """The reader's own notes, such as where it looked, have no time."""
    is_noise = record.get("level") == "debug" or record.get("logger") in ("py.warnings", "supervisor")
    return bool(record.get("timestamp")) and not is_own(record) and not is_noise


def _is_printed(record: Mapping[str, Any]) -> bool:
    return bool(record.get("chan")) or record.get("logger") in _PRINTED
