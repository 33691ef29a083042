"""Detects that this process has become a scheduler, without registering a listener."""

import os
import sys
from collections.abc import Callable
from typing import Any


def when_scheduler_starts(callback: Callable[[int], None]) -> None:
    """Call back with the scheduler's process id. In any other process, do nothing."""
    if sys.argv[1:2] != ["scheduler"] or _is_worker():
        return

    from airflow.jobs.job import Job
    from sqlalchemy import event

    # Plugins may load before `--daemon` forks. The job is recorded by the process that stays.
    def on_job_recorded(_mapper: object, _connection: object, job: Any) -> None:
        if job.job_type == "SchedulerJob":
            callback(os.getpid())

    event.listen(Job, "after_insert", on_job_recorded)


def _is_worker() -> bool:
    """Whether this is an executor's worker, which inherits the scheduler's command line."""
    from multiprocessing import parent_process

    return parent_process() is not None
