"""This process reads task logs under limits on time and memory. Each JSON line in gets one line out."""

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
from airflow_windsock.model.safe_events import as_ascii
from airflow_windsock.reconciler.snapshot_index import snapshot_key
from airflow_windsock.reconciler.task_logs.explanation import explained
from airflow_windsock.reconciler.task_logs.protocol import ANSWER, REQUEST, LogAnswer

SECONDS_FOR_A_LOG = 5
READ_SECRETS_EVERY = timedelta(seconds=3)  # a burst of logs shares one reading
SPARE_MEMORY = 512 * 1024 * 1024


class OutOfTime(BaseException):
    """A log took too long. It is not an Exception, which Airflow's handlers would swallow."""


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Airflow logs to standard output
    reader, metadata = logs.open_reader(), Metadata.of_airflow()
    secrets: list[str] = []
    rereading = Every(READ_SECRETS_EVERY)
    _limit_memory()
    signal.signal(signal.SIGALRM, _give_up)
    for line in sys.stdin.buffer:
        try:
            signal.alarm(SECONDS_FOR_A_LOG)
            request = REQUEST.validate_json(line)
            ending, lines, exists = logs.tail(reader, *snapshot_key(request.event))
            # Airflow masked the log as it wrote it, but not the secrets that a library had encoded.
            if ending and rereading.is_due(now := wall_clock()):
                with metadata.read() as reading:
                    secrets = stored_secrets(reading)
                rereading.done(now)
            lines = lines if request.with_lines else ()
            event = explained(request.event, ending, lines, secrets) if ending else None
            answer = ANSWER.dump_json(LogAnswer(event, exists))
            signal.alarm(0)
        except (Exception, OutOfTime) as error:
            signal.alarm(0)
            answer = ANSWER.dump_json(LogAnswer(fault=as_ascii(safe_errors.describe(error))))
        answers.write(answer + b"\n")
        answers.flush()


def _limit_memory() -> None:
    limit = psutil.Process().memory_info().vms + SPARE_MEMORY
    with suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _give_up(*_: object) -> NoReturn:
    raise OutOfTime(f"a log took longer than {SECONDS_FOR_A_LOG} seconds to read")


if __name__ == "__main__":
    main()
