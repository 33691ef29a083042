"""This process reads task logs under limits on time and memory. Each JSON line in gets one line out."""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

import psutil

from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import Every, wall_clock
from airflow_windsock.host import logs
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.host.db.stored_secrets import stored_secrets
from airflow_windsock.host.log_parsing import LogEnding, Raised
from airflow_windsock.ingest.error_text import EXCEPTION_CAUSES, mask_and_truncate
from airflow_windsock.ingest.snapshot import MAX_NAME, UNSTORABLE
from airflow_windsock.model.events import Cause

SECONDS_FOR_A_LOG = 5
READ_SECRETS_EVERY = timedelta(seconds=3)  # a burst of logs shares one reading
SPARE_MEMORY = 512 * 1024 * 1024


class OutOfTime(BaseException):
    """A log took too long. It is not an Exception, which Airflow's handlers would swallow."""


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Airflow logs to standard output
    reader, metadata = logs.open_reader(), Metadata.of_airflow()
    secrets: list[str] = []
    rereading = Every(READ_SECRETS_EVERY)
    _limit_memory()
    signal.signal(signal.SIGALRM, _give_up)
    for line in sys.stdin:
        answer: dict[str, object]
        try:
            signal.alarm(SECONDS_FOR_A_LOG)
            ending = logs.ending(reader, *json.loads(line))
            # Airflow masked the log as it wrote it, but not the secrets that a library had encoded.
            if ending and rereading.is_due(now := wall_clock()):
                with metadata.read() as reading:
                    secrets = stored_secrets(reading)
                rereading.done(now)
            signal.alarm(0)
            answer = {"reason": _explain(ending, secrets) if ending else None}
        except (Exception, OutOfTime) as error:
            signal.alarm(0)
            answer = {"fault": safe_errors.describe(error)}
        print(json.dumps(answer), file=answers, flush=True)


def _explain(ending: LogEnding, secrets: list[str]) -> tuple[str | None, str, Cause]:
    """Return the error's text, type and cause, in the form that a hook would have sent."""
    if isinstance(ending, Raised):
        error_type = UNSTORABLE.sub("", ending.type[:MAX_NAME])
        text = mask_and_truncate(f"{error_type}: {ending.message}" if ending.message else error_type, secrets)
        return text, error_type, EXCEPTION_CAUSES.get(error_type, "exception")
    if ending.code >= 0:
        return f"exited with code {ending.code}; no exception was captured", "Exited", "unknown"
    name = next((each.name for each in signal.Signals if each == -ending.code), f"signal {-ending.code}")
    return f"killed by {name}; no exception was captured", "Killed", "killed"


def _limit_memory() -> None:
    limit = psutil.Process().memory_info().vms + SPARE_MEMORY
    with suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _give_up(*_: object) -> NoReturn:
    raise OutOfTime(f"a log took longer than {SECONDS_FOR_A_LOG} seconds to read")


if __name__ == "__main__":
    main()
