"""Defines what the engine asks of the process that reads logs, and what it gets back."""

from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from airflow_windsock.model.events import Event

_EXPLANATION = (
    "error",
    "error_type",
    "cause",
    "reason",
    "reason_details",
    "location",
    "causes",
    "concise_error",
    "fingerprint",
    "legacy_fingerprint",
)


@dataclass(frozen=True)
class LogRequest:
    event: Event  # a failed try
    with_lines: bool  # without them, only the exception, signal or exit code is taken

    @property
    def rank(self) -> tuple[bool, bool]:
        """Lower is more urgent: first those with no error at all, and final failures before retries."""
        return self.event.error_type is not None, self.event.state == "retry"


@dataclass(frozen=True)
class LogAnswer:
    explained: Event | None = None  # if the log shows how the try ended
    exists: bool = False  # the log has any record
    fault: str | None = None  # why it could not be read


REQUEST, ANSWER = TypeAdapter(LogRequest), TypeAdapter(LogAnswer)


def with_explanation(event: Event, explained: Event) -> Event:
    """Return the event with the error, reason and fingerprints of another form of itself."""
    return replace(event, **{name: getattr(explained, name) for name in _EXPLANATION})
