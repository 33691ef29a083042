"""Decides how a task's tries ended, from Airflow's rows and people's marks. It does no I/O."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.host.db.records import TAKES_EFFECT, TryFault, TryReport, TryResult, TryRow
from airflow_windsock.host.db.user_actions import UserAction
from airflow_windsock.ingest.error_text import mask_and_truncate
from airflow_windsock.model.events import Cause, State


class FailureReason(NamedTuple):
    error: str | None = None
    error_type: str | None = None
    cause: Cause | None = None


class TryOutcome(NamedTuple):
    row: TryRow
    state: State
    at: datetime
    reason: FailureReason = FailureReason()
    marked_by: str | None = None


_REASONS: dict[TryFault | None, FailureReason] = {
    "stuck_in_queued": FailureReason("never started: stuck in queued", "StuckInQueued", "never_started"),
    "heartbeat_lost": FailureReason("heartbeat lost", "HeartbeatLost", "lost_worker"),
    "fail_fast": FailureReason("stopped because another task failed (fail fast)", "FailFast", "killed"),
    "trigger": FailureReason("its trigger reported a failure", "TriggerFailed", "trigger"),
    "never_started": FailureReason("never started", "NeverStarted", "never_started"),
    None: FailureReason(cause="unknown"),
}


def marked(action: UserAction) -> FailureReason:
    by = f" by {action.person}" if action.person else ""
    return FailureReason(f"marked failed{by}", "MarkedFailed", "manual")


def is_plain(row: TryRow) -> bool:
    """Whether the row alone gives its task's outcome, provided that no person has acted on it."""
    return row.current and row.number <= 1 and row.state not in ("failed", "up_for_retry")


def plain(row: TryRow) -> TryOutcome | None:
    if row.state == "success" and (at := row.ended_at or row.updated_at):
        return TryOutcome(row, "success", at)
    # A task that did not run keeps the `end_date` of an earlier try, if it has any.
    if row.state in ("skipped", "upstream_failed") and (at := row.updated_at or row.ended_at):
        return TryOutcome(row, "skipped" if row.state == "skipped" else "upstream_failed", at)
    return None


def classify(reports: Iterable[TryReport], actions: Sequence[UserAction]) -> list[TryOutcome]:
    """Return all outcomes of one task instance, oldest first."""
    classified = (try_outcome for report in reports for try_outcome in _classify_try(report, actions))
    return sorted(classified, key=lambda try_outcome: try_outcome.at)


def follows(action: UserAction, *changes: datetime | None) -> bool:
    return any(at and action.at <= at <= action.at + TAKES_EFFECT for at in changes)


def _classify_try(report: TryReport, actions: Sequence[UserAction]) -> Iterator[TryOutcome]:
    row = report.row
    if mark := _mark(report, actions):
        reason = marked(mark) if row.state == "failed" else FailureReason(cause="manual")
        outcome = plain(row) or TryOutcome(row, "failed", mark.at)
        yield outcome._replace(at=mark.at, reason=reason, marked_by=mark.person)
        if report.overwritten:
            yield _try_outcome(row, report.overwritten)
    elif try_outcome := plain(row):
        yield try_outcome
    elif report.failure:
        yield _try_outcome(row, report.failure)


def _mark(report: TryReport, actions: Sequence[UserAction]) -> UserAction | None:
    """Return the request that gave the try its state, if a person did."""
    if report.row.state not in ("success", "failed", "skipped"):
        return None
    marks = (action for action in reversed(actions) if action.state == report.row.state)
    periods = report.mark_periods
    return next((mark for mark in marks if any(first <= mark.at <= last for first, last in periods)), None)


def _try_outcome(row: TryRow, result: TryResult) -> TryOutcome:
    reason = FailureReason() if result.state == "success" else _REASONS[result.fault]
    if result.remark and result.fault in (None, "never_started"):
        reason = reason._replace(error=mask_and_truncate(result.remark))
    return TryOutcome(row, result.state, result.at, reason)
