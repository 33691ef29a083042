"""Keeps Windsock's faults out of Airflow, where one could fail a task or stop the scheduler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def never_raises(action: str) -> Iterator[None]:
    # A BaseException passes: that is how Airflow's signal handlers stop a task or a scheduler.
    try:
        yield
    except Exception:
        log.warning("Windsock could not %s. Airflow is not affected.", action, exc_info=True)
