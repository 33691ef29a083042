"""The outcomes of a task's tries, from what Airflow's tables say and what people did. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.host.db.records import TAKES_EFFECT, Fault, Result, Try, TryReport
from airflow_windsock.host.db.user_actions import Action
from airflow_windsock.model.events import Cause, State


class Reason(NamedTuple):
    error: str | None = None
    error_type: str | None = None
    cause: Cause | None = None


class Verdict(NamedTuple):
    row: Try
    state: State
    at: datetime
    reason: Reason = Reason()
    marked_by: str | None = None


_REASONS: dict[Fault | None, Reason] = {
    "stuck_in_queued": Reason("never started: stuck in queued", "StuckInQueued", "never_started"),
    "heartbeat_lost": Reason("heartbeat lost", "HeartbeatLost", "lost_worker"),
    "fail_fast": Reason("stopped because another task failed (fail fast)", "FailFast", "killed"),
    "trigger": Reason("its trigger reported a failure", "TriggerFailed", "trigger"),
    "never_started": Reason("never started", "NeverStarted", "never_started"),
    None: Reason(cause="unknown"),
}


def marked(action: Action) -> Reason:
    by = f" by {action.person}" if action.person else ""
    return Reason(f"marked failed{by}", "MarkedFailed", "manual")


def is_plain(row: Try) -> bool:
    """Whether the row tells the whole story of its task, unless a person has acted on it."""
    return row.current and row.number <= 1 and row.state not in ("failed", "up_for_retry")


def plain(row: Try) -> Verdict | None:
    if row.state == "success" and (at := row.ended_at or row.updated_at):
        return Verdict(row, "success", at)
    # A task that did not run keeps the `end_date` of an earlier try, if it has any.
    if row.state in ("skipped", "upstream_failed") and (at := row.updated_at or row.ended_at):
        return Verdict(row, "skipped" if row.state == "skipped" else "upstream_failed", at)
    return None


def judge(reports: Iterable[TryReport], actions: Sequence[Action]) -> list[Verdict]:
    """All outcomes of one task instance, oldest first."""
    verdicts = (verdict for report in reports for verdict in _judge_try(report, actions))
    return sorted(verdicts, key=lambda verdict: verdict.at)


def follows(action: Action, *changes: datetime | None) -> bool:
    return any(at and action.at <= at <= action.at + TAKES_EFFECT for at in changes)


def _judge_try(report: TryReport, actions: Sequence[Action]) -> Iterator[Verdict]:
    row = report.row
    if mark := _mark(report, actions):
        reason = marked(mark) if row.state == "failed" else Reason(cause="manual")
        outcome = plain(row) or Verdict(row, "failed", mark.at)
        yield outcome._replace(at=mark.at, reason=reason, marked_by=mark.person)
        if report.overwritten:
            yield _verdict(row, report.overwritten)
    elif verdict := plain(row):
        yield verdict
    elif report.failure:
        yield _verdict(row, report.failure)


def _mark(report: TryReport, actions: Sequence[Action]) -> Action | None:
    """The request that gave the try its state, if a person did."""
    if report.row.state not in ("success", "failed", "skipped"):
        return None
    marks = (action for action in reversed(actions) if action.state == report.row.state)
    periods = report.mark_periods
    return next((mark for mark in marks if any(first <= mark.at <= last for first, last in periods)), None)


def _verdict(row: Try, result: Result) -> Verdict:
    reason = Reason() if result.state == "success" else _REASONS[result.fault]
    return Verdict(row, result.state, result.at, reason)
