"""Removes what must not be stored from an error that another process sent."""

from dataclasses import replace
from typing import TypeVar

from airflow_windsock.ingest.check_results import CheckResult
from airflow_windsock.ingest.error_text import storable
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.events import Event
from airflow_windsock.model.fingerprints import fingerprint

ReportT = TypeVar("ReportT", Event, Snapshot)

# The text for these causes is Windsock's or Airflow's own, and holds none of a task's data.
_OWN_WORDS = ("killed", "lost_worker", "never_started", "manual")


def redacted(report: Snapshot | CheckResult, *, error_text: bool) -> Snapshot | CheckResult:
    """Mask credentials once more, since a worker may run an earlier release, and apply `error_text`."""
    if isinstance(report, CheckResult):
        return replace(report, message=storable(report.message or "") if error_text else None)
    masked = replace(report, error=storable(report.error or ""))
    return masked if error_text else without_error_text(masked)


def without_error_text(report: ReportT) -> ReportT:
    """Return what `error_text: false` leaves: the error's type and its fingerprint."""
    if report.error is None or report.cause in _OWN_WORDS:
        return report
    of_text = report.fingerprint or fingerprint(report.error, report.error_type, report.cause)
    return replace(report, error=report.error_type, fingerprint=of_text)
