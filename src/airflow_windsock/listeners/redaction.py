"""What `error_text: false` leaves of an error."""

from dataclasses import replace
from typing import TypeVar

from airflow_windsock.events import Event
from airflow_windsock.fingerprints import fingerprint
from airflow_windsock.listeners.snapshot import Snapshot

Report = TypeVar("Report", Event, Snapshot)

# The text for these causes is Windsock's or Airflow's own, and holds none of a task's data.
_OWN_WORDS = ("killed", "lost_worker", "never_started", "manual")


def without_error_text(report: Report) -> Report:
    if report.error is None or report.cause in _OWN_WORDS:
        return report
    of_text = report.fingerprint or fingerprint(report.error, report.error_type, report.cause)
    return replace(report, error=report.error_type, fingerprint=of_text)
