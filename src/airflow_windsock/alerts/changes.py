"""Defines an alert and the changes that the tracker reports to the store and the dispatcher."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from airflow_windsock.alerts.recovery import TrackedFailure
from airflow_windsock.alerts.rules import Group, Rule
from airflow_windsock.alerts.windows import Counted
from airflow_windsock.model.events import Event

CloseReason = Literal[
    "recovered", "quiet", "expired", "dag_removed", "rule_removed", "by_hand", "no_longer_applies"
]


@dataclass(eq=False, slots=True)
class Alert:
    """An alert holds the failures of one rule and group, from reaching the threshold until it closes."""

    id: int
    rule: Rule
    group: Group
    opened_at: datetime
    last_event_at: datetime
    count: int = 0
    unresolved: set[TrackedFailure] = field(default_factory=set)
    last_resolved_at: datetime | None = None
    closed_at: datetime | None = None
    reason: CloseReason | None = None
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    is_legacy: bool = False  # grouped by a fingerprint of release 0.1.0


@dataclass(frozen=True, slots=True)
class Opened:
    alert: Alert
    taken: list[Counted]


@dataclass(frozen=True, slots=True)
class Joined:
    alert: Alert
    taken: list[Counted]
    clears_acknowledgement: bool = False


@dataclass(frozen=True, slots=True)
class Closed:
    alert: Alert
    at: datetime
    reason: CloseReason
    by: str | None = None  # the person who closed it by hand


@dataclass(frozen=True, slots=True)
class Acknowledged:
    alert: Alert


@dataclass(frozen=True, slots=True)
class EnteredWindow:
    rule: Rule
    group: Group
    failure: TrackedFailure


@dataclass(frozen=True, slots=True)
class LeftWindow:
    rule: Rule
    group: Group
    failure: TrackedFailure


@dataclass(frozen=True, slots=True)
class FailureResolved:
    failure: TrackedFailure


@dataclass(frozen=True, slots=True)
class Updated:
    """The description of a condition in an open alert has changed."""

    alert: Alert
    event: Event


@dataclass(frozen=True, slots=True)
class RunSucceeded:
    """A run has succeeded, and a rule sends a notice of that."""

    rule: Rule
    event: Event


Change = (
    RunSucceeded
    | Opened
    | Joined
    | Closed
    | Acknowledged
    | EnteredWindow
    | LeftWindow
    | FailureResolved
    | Updated
)
