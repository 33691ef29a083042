"""Defines a failed try, its reason, and the marker with which a plugin declares its hooks."""

from dataclasses import dataclass
from typing import Literal

import pluggy

from airflow_windsock.reasons.exception_chain import Location

__all__ = ["FailedTry", "Location", "Reason", "hookimpl"]

hookimpl = pluggy.HookimplMarker("windsock")

ReasonCause = Literal["timeout", "killed", "lost_worker", "never_started", "trigger"]


@dataclass(frozen=True, slots=True)
class FailedTry:
    """This is what is known of a failed try. Its texts must be masked, as a reason cuts them."""

    error: str = ""  # "Type: message", or an executor's remark
    error_type: str | None = None
    causes: tuple[str, ...] = ()  # each as "Type: message", from the outermost to the root cause
    location: Location | None = None
    output: str = ""  # of a command, if the exception carried it
    operator: str | None = None
    log: tuple[str, ...] = ()  # the texts of the log's last records, without their times and levels

    @property
    def message(self) -> str:
        """The error without its type."""
        return "" if self.error == self.error_type else self.error.removeprefix(f"{self.error_type}: ")


@dataclass(frozen=True, slots=True)
class Reason:
    """A reason says why a try failed."""

    summary: str  # one line, which begins with the kind of failure so that a glob can match it
    details: tuple[str, ...] = ()  # a few lines, with what varies from run to run
    location: Location | None = None
    cause: ReasonCause | None = None  # only where it says more than "exception"
    key: str = ""  # the text to fingerprint, by default the summary; never shown or stored
