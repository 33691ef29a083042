"""A chain leads from a waiting run, through what it waits for, to the root cause of the wait."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

StepState = Literal[
    "waiting",  # for the next step of the chain
    "failed",  # with no retry left
    "paused",
    "import_error",
    "slow",  # running for longer than usual
    "was_slow",  # it has succeeded, but has delayed all that follows
    "pool",  # waiting for a slot
    "retrying",
    "queued",
    "running",
    "not_started",  # though nothing is in its way
    "not_due",
    "unknown",  # started by hand, by an asset that no known task updates, or by a cycle
    "hidden",  # stands for the steps of DAGs that a viewer may not read
]
NEEDS_A_FIX = ("failed", "paused", "import_error")


@dataclass(frozen=True, slots=True)
class ChainStep:
    """A task in a chain or, without `task_id`, a run as a whole."""

    dag_id: str
    run_id: str  # empty for a run that Airflow has not made yet
    task_id: str | None
    state: StepState
    since: datetime | None = None  # for "not_due", when it will be due
    usual: timedelta | None = None
    took: timedelta | None = None  # for "was_slow"
    pool: str | None = None
    asset: str | None = None  # that the run waits for
    left_out: int = 0  # how many steps of a long chain are missing before this one


@dataclass(frozen=True, slots=True, kw_only=True)
class RootCause:
    """What Windsock's own records say about the last step of a chain."""

    as_of: datetime
    owners: tuple[str, ...] = ()
    error: str | None = None  # in one line
    alert_id: int | None = None  # of the open alert that holds its failure
    acknowledged_by: str | None = None
    url: str | None = None  # that alert's page


@dataclass(frozen=True, slots=True)
class DeadlineAtRisk:
    """A deadline that a failure puts at risk."""

    dag_id: str  # empty for the DAGs that a viewer may not read
    at: datetime
    due: str = ""  # that time in words, in its rule's time zone
