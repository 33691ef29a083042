"""How each try of a task ended. No I/O.

A row's state alone does not say. Airflow archives as `failed` a try that will be retried, one that a person
cleared while it ran, and a final failure that was cleared afterwards; and a mark overwrites the state.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_windsock.events import Cause, State
from airflow_windsock.host.actions import CLEARED, Action
from airflow_windsock.host.records import Entry, Try

TAKES_EFFECT = timedelta(seconds=30)  # from the logging of a person's request to the change of a row

HEARTBEAT_LOST = "heartbeat timeout"
STUCK = "stuck in queued tries exceeded"
DIED = "state mismatch"  # the executor saw the process end, and the task had reported nothing
_FAULTS = {"failed", HEARTBEAT_LOST, DIED}
_ENDINGS: dict[str, State] = {"success": "success", "failed": "failed", STUCK: "failed"}
_PROGRESS = {"running", "deferred", "up_for_reschedule", "awaiting_input", "up_for_retry", *_FAULTS}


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


def marked(action: Action) -> Reason:
    by = f" by {action.person}" if action.person else ""
    return Reason(f"marked failed{by}", "MarkedFailed", "manual")


def is_plain(row: Try) -> bool:
    """Whether the row tells the whole story of its task, unless a person has acted on it."""
    return not row.archived and row.number <= 1 and row.state not in ("failed", "up_for_retry")


def plain(row: Try) -> Verdict | None:
    if row.state == "success" and (at := row.ended_at or row.updated_at):
        return Verdict(row, "success", at)
    # A task that did not run keeps the `end_date` of an earlier try, if it has any.
    if row.state in ("skipped", "upstream_failed") and (at := row.updated_at or row.ended_at):
        return Verdict(row, "skipped" if row.state == "skipped" else "upstream_failed", at)
    return None


def judge(rows: Sequence[Try], entries: Sequence[Entry], actions: Sequence[Action]) -> list[Verdict]:
    """All outcomes of one task and map index, oldest first, from all that the tables hold about it."""
    logs = defaultdict(list)
    for entry in entries:
        logs[entry.number].append(entry)
    archived = {row.number for row in rows if row.archived}
    verdicts: list[Verdict] = []
    for row in rows:
        verdicts += _judge_row(row, logs[row.number], actions, superseded=row.number in archived)
        if not row.archived:
            verdicts += _unarchived_retries(row, logs, archived)
    return sorted(verdicts, key=lambda verdict: verdict.at)


def _judge_row(row: Try, log: list[Entry], actions: Sequence[Action], superseded: bool) -> Iterator[Verdict]:
    if mark := _mark(row, log, actions):
        reason = marked(mark) if row.state == "failed" else Reason(cause="manual")
        outcome = plain(row) or Verdict(row, "failed", mark.at)
        yield outcome._replace(at=mark.at, reason=reason, marked_by=mark.person)
        if row.archived or not superseded:
            yield from _overwritten(row, log)
    elif verdict := plain(row):
        yield verdict
    elif state := _failure(row, log, actions, superseded):
        yield Verdict(row, state, _failed_at(row, log), _reason(row, log))


def _mark(row: Try, log: list[Entry], actions: Sequence[Action]) -> Action | None:
    if row.state not in ("success", "failed", "skipped") or (row.archived and not _had_ended(row)):
        return None
    for action in reversed(actions):
        reported = any(entry.event == row.state and entry.at >= action.at for entry in log)
        if action.state == row.state and not reported and follows(action, row.updated_at, row.ended_at):
            return action
    return None


def follows(action: Action, *changes: datetime | None) -> bool:
    return any(at and action.at <= at <= action.at + TAKES_EFFECT for at in changes)


def _overwritten(row: Try, log: list[Entry]) -> Iterator[Verdict]:
    """The outcome that the try had by itself, before a person marked it otherwise."""
    state = next((_ENDINGS[entry.event] for entry in reversed(log) if entry.event in _ENDINGS), None)
    if state == "failed" != row.state:
        yield Verdict(row, state, _failed_at(row, log), _reason(row, log))
    elif state == "success" != row.state and row.ended_at:
        yield Verdict(row, state, row.ended_at)


def _failure(row: Try, log: list[Entry], actions: Sequence[Action], superseded: bool) -> State | None:
    if not (row.ended_at or row.updated_at):
        return None
    if row.state == "up_for_retry":
        # A running task that is cleared passes through this state too; its archived row knows better.
        return None if superseded else "retry"
    if row.state != "failed":
        return None
    return _archived_failure(row, log, actions) if row.archived else "failed"


def _archived_failure(row: Try, log: list[Entry], actions: Sequence[Action]) -> State | None:
    progress = [entry for entry in log if entry.event in _PROGRESS]
    last = progress[-1].event if progress else None
    if any(entry.event == "up_for_retry" for entry in log):
        return "retry"
    if any(entry.event == STUCK or (entry.event == "failed" and entry.detailed) for entry in log):
        return "failed"  # Airflow 3 gives details where the task itself reported a final failure
    if row.ended_at is None:
        return "failed"
    if _had_ended(row):
        if last == "up_for_reschedule" or (_never_ran(row) and last not in _FAULTS):
            return None  # cleared while waiting, with the `end_date` of an earlier poke or try
        return "retry" if _never_ran(row) and _has_retries(row) else "failed"

    # Archived while unfinished. A fault that is logged only afterwards is the clear killing the task.
    faulted = any(entry.event in _FAULTS and entry.at <= row.ended_at for entry in log)
    trigger_failed = last == "deferred" and row.resumes_at is None
    cleared = any(action.state == CLEARED and follows(action, row.ended_at) for action in actions)
    unlogged = not progress and row.started_at is not None and not cleared  # Airflow 3.0 logs no states
    return "retry" if (faulted or trigger_failed or unlogged) and _has_retries(row) else None


def _unarchived_retries(row: Try, logs: dict[int, list[Entry]], archived: set[int]) -> Iterator[Verdict]:
    """A try that fails before it runs is not archived: once the next has begun, only the log has it."""
    for number, log in logs.items():
        failed = [entry.at for entry in log if entry.event == "failed"]
        if failed and number < row.number and number not in archived:
            past = row._replace(number=number, started_at=None, ended_at=failed[0], duration=None)
            yield Verdict(past, "retry", failed[0], _reason(past, log))


def _had_ended(row: Try) -> bool:
    """Archiving an unfinished try stamps its `end_date`, which then is later than its `updated_at`."""
    return row.ended_at is None or row.updated_at is None or row.ended_at <= row.updated_at


def _has_retries(row: Try) -> bool:
    return 0 < row.number <= (row.max_tries or 0)


def _never_ran(row: Try) -> bool:
    if row.started_at is None:
        return True
    # A try inherits the dates of the one before. A deferred task is queued again, but has `resumes_at`.
    ended_earlier = row.ended_at and row.queued_at and row.ended_at < row.queued_at
    return bool(ended_earlier) and row.resumes_at is None


def _failed_at(row: Try, log: list[Entry]) -> datetime:
    stuck = next((entry.at for entry in log if entry.event == STUCK), None)
    at = stuck or row.ended_at or row.updated_at
    assert at is not None
    return at


def _reason(row: Try, log: list[Entry]) -> Reason:
    events = [entry.event for entry in log]
    progress = [event for event in events if event in _PROGRESS]
    if STUCK in events:
        return Reason("never started: stuck in queued", "StuckInQueued", "never_started")
    if HEARTBEAT_LOST in events:
        return Reason("heartbeat lost", "HeartbeatLost", "lost_worker")
    if "fail task" in events or (row.ended_at is None and row.started_at and not set(events) & _FAULTS):
        return Reason("stopped because another task failed (fail fast)", "FailFast", "killed")
    if progress[-1:] == ["deferred"] or (row.resumes_at and not progress):
        return Reason("its trigger reported a failure", "TriggerFailed", "trigger")
    if row.queued_at and row.started_at is None and "running" not in events:
        return Reason("never started", "NeverStarted", "never_started")
    return Reason(cause="unknown")
