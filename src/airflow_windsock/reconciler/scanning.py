"""Reads Airflow's tables for outcomes that the store does not have yet.

A pass reads the changed rows of the runs that `changed_runs` chooses, and the store says which of their
events are new. A mapped task with many changed items is left out, and read a slice in each pass.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from airflow_windsock.alerts.recovery import RUNS, RecoveryKey, recovery_key_of
from airflow_windsock.host import settings
from airflow_windsock.host.db import mapped_items, runs, tries, user_actions
from airflow_windsock.host.db.graphs import Graphs
from airflow_windsock.host.db.metadata import Metadata, Reading
from airflow_windsock.host.db.records import TAKES_EFFECT, TryRow
from airflow_windsock.host.db.user_actions import UserAction
from airflow_windsock.ingest.failure_reasons import with_failure_of, with_reason
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event, Identity
from airflow_windsock.reconciler import changed_runs, context, extra_context, outcomes
from airflow_windsock.reconciler.changed_runs import OVERLAP, ChangedRuns
from airflow_windsock.reconciler.dag_list import DagList
from airflow_windsock.reconciler.large_tasks import LargeTasks
from airflow_windsock.reconciler.outcomes import Outcome, Profiles
from airflow_windsock.reconciler.overlap import Changes
from airflow_windsock.reconciler.position import Position
from airflow_windsock.reconciler.run_outcomes import Cleared
from airflow_windsock.reconciler.snapshot_index import SnapshotIndex, snapshot_key, snapshot_keys
from airflow_windsock.reconciler.sweeps import SWEEP_OVERLAP
from airflow_windsock.reconciler.task_logs.pending import LogLookups, LogSource
from airflow_windsock.reconciler.try_outcomes import is_plain

log = logging.getLogger(__name__)

MOST_EVENTS = 10_000  # for one scan; the next one follows at once with the rest
HOLD = timedelta(seconds=3)  # how long a failure waits for its snapshot
COMMIT = timedelta(seconds=10)  # how long Airflow may take to commit what a snapshot or a request announced
REMEMBERED_ERRORS = 5000


@dataclass(frozen=True)
class Scan:
    events: list[Event]  # new ones only, oldest first
    position: dict[str, Any]  # to store after the events, and to pass to the next scan
    complete_until: datetime  # all that Airflow recorded up to here has been returned
    pending: bool  # scan again soon
    amended: Sequence[Event] = ()  # failures from earlier scans, with what their logs have shown since
    marks: Sequence[Event] = ()  # of runs, also those to a state that already has its event
    caught_up_until: datetime | None = None  # as `complete_until`, were it not for the unread slices


@dataclass(frozen=True)
class _LastPass:
    """What a pass keeps in memory for the next. Without it, the next one scans the tables."""

    position: Position
    runs: ChangedRuns
    held_runs: set[tuple[str, str]]
    changes: Changes
    done_with: set[TryRow]  # rows that the overlap will bring again, and that can give no new event


@dataclass(frozen=True)
class _Found:
    outcomes: list[Outcome]
    changes: Changes
    passed_over: set[TryRow]
    runs: ChangedRuns


class Reconciler:
    """Turns changed rows into events. `known` returns which of some identities the store has already."""

    def __init__(
        self,
        metadata: Metadata,
        known: Callable[[Collection[Identity]], set[Identity]],
        base_url: Callable[[], str] = settings.base_url,
        logs: LogSource | None = None,
        takes_log_lines: Callable[[], bool] = lambda: True,
        graphs: Graphs | None = None,
    ) -> None:
        self._metadata = metadata
        self._known = known
        self._base_url = base_url
        self._log_lookups = LogLookups(logs)
        self._takes_log_lines = takes_log_lines
        self._graphs = graphs or Graphs()
        self._dag_list = DagList(self._graphs)
        self._last_pass: _LastPass | None = None
        self._large_tasks: dict[Position, LargeTasks] = {}  # by the one position that they continue from
        self._broad_marks: dict[UserAction, datetime] = {}  # each with its time, or when it was first seen
        self._errors: dict[Identity, Event] = {}  # recent task failures, for their runs' events

    def scan(
        self,
        position: Mapping[str, Any] | None,
        snapshots: Sequence[Snapshot],
        since: datetime,
        now: datetime,
    ) -> Scan:
        """Return the events from `since` on that the store lacks. Raises if Airflow cannot be read."""
        start = Position.load(position) if position else Position(since, since)
        large_tasks = self._large_tasks.pop(start, None)
        if large_tasks is None:
            large_tasks, self._large_tasks, self._last_pass = LargeTasks(), {}, None
            start = replace(start, swept_until=min(start.swept_until, start.unread_since or now))
        read_until, swept_until = (min(max(at, since), now) for at in (start.read_until, start.swept_until))
        start = replace(start, read_until=read_until, swept_until=swept_until)
        with self._metadata.read() as reading:
            found = self._find(reading, start, large_tasks, snapshots, now)
        sweep, backlog_after = found.runs.sweep, found.runs.backlog_after
        until = backlog_after or now

        snapshot_index = SnapshotIndex(snapshots)
        new = self._new(found, since, now)
        done_with = found.passed_over | _done_with(found.outcomes, new)
        amended = self._follow_logs(new, snapshot_index, now)
        new, kept_back = _hold(new, snapshot_index, self._log_lookups, now)
        new, kept_back = new[:MOST_EVENTS], kept_back + new[MOST_EVENTS:]
        large_tasks.end_turn(kept_back, backlog_after)
        held, unread_since = [outcome.event for outcome in kept_back], large_tasks.unread_since
        events = self._describe([self._complete(outcome, snapshot_index) for outcome in new])

        # Keeping the position while nothing happens spares the store a write at every pass.
        repeats = found.outcomes or found.changes.rows or found.changes.ended
        has_scanned = found.runs.scanned is not None or backlog_after
        moves = has_scanned or events or (repeats and now - start.read_until > OVERLAP)
        read = min([until, *(event.at for event in held)])  # what is held must be found again, however old
        read = read if moves else min(read, start.read_until)
        turns = start.turns + (large_tasks.has_taken or bool(events))
        end = Position(read, min(read, sweep.complete_until), unread_since, turns)
        held_runs = {(event.dag_id, event.run_id) for event in held}
        self._last_pass = _LastPass(end, found.runs, held_runs, found.changes, done_with)
        self._large_tasks = {end: large_tasks}

        confirmed = {snapshot_key(outcome.event) for outcome in found.outcomes if outcome.event.is_failure}
        awaited = any(
            abs(now - seen.at) < COMMIT and confirmed.isdisjoint(snapshot_keys(seen)) for seen in snapshots
        )
        caught_up_until = min([until, *(event.at - timedelta.resolution for event in held)])
        complete_until = min(caught_up_until, unread_since or until)
        pending = bool(held or awaited or backlog_after or unread_since)
        of_runs = (each.event for each in found.outcomes if each.event.kind == "dag")
        marks = [event for event in of_runs if event.cause == "manual"]
        return Scan(events, end.dump(), complete_until, pending, amended, marks, caught_up_until)

    def dags(self, now: datetime) -> list[Dag]:
        """Return the DAGs that have not been removed."""
        return self._dag_list.read(self._metadata, now)

    def _find(
        self,
        reading: Reading,
        start: Position,
        large_tasks: LargeTasks,
        snapshots: Sequence[Snapshot],
        now: datetime,
    ) -> _Found:
        # Any other position means that the last pass was not stored, or was another engine's.
        last = self._last_pass if self._last_pass and self._last_pass.position == start else None
        after = start.read_until - OVERLAP
        done = user_actions.since(reading, after - TAKES_EFFECT)
        swept_at = last.runs.sweep.began_at if last else now
        marks = (action for action in done if action.is_broad_mark)
        self._broad_marks = {mark: min(self._broad_marks.get(mark, mark.at), now) for mark in marks}
        untraceable = any(at + COMMIT > swept_at for at in self._broad_marks.values())
        chosen = changed_runs.find(reading, start, last.runs if last else None, now, must_sweep=untraceable)
        sweep, until = chosen.sweep, chosen.backlog_after

        named = {(seen.dag_id, seen.run_id) for seen in snapshots if seen.at >= after}
        named |= {(action.dag_id, action.run_id) for action in done if action.dag_id and action.run_id}
        named_ids = runs.named_ids(reading, named | (last.held_runs if last else set()))
        followed = (chosen.followed | named_ids) - chosen.swept
        changes = tries.changes_in_runs(reading, followed, after, until)
        states = runs.changed_states(reading, followed - chosen.open_runs, after, until)
        since = start.read_until
        if chosen.swept or chosen.scanned is not None:
            after, since = min(after, sweep.after), min(since, sweep.since)
            changes += tries.changes_in_runs(reading, chosen.swept, after, until)
            states |= runs.changed_states(reading, chosen.swept, after, until)
            done = user_actions.since(reading, after - TAKES_EFFECT)

        changed, large = mapped_items.without_large_tasks(reading, changes, len(followed | chosen.swept))
        if chosen.scanned is not None:
            large_tasks.forget_all_but(chosen.scanned)
        large_tasks.notice(reading, large, after, since)
        if unread_since := large_tasks.unread_since:
            changed = list(dict.fromkeys([*changed, *large_tasks.take_turn(reading)]))
            done = user_actions.since(reading, min(after, unread_since - SWEEP_OVERLAP) - TAKES_EFFECT)
        ended = large_tasks.defer(set(states))  # what a run's success resolves depends on its tasks' events
        cleared = [
            Cleared(seen.dag_id, seen.run_id, seen.attempt, seen.at, seen.cause == "timeout")
            for seen in snapshots
            if seen.kind == "dag" and seen.at >= after
        ]
        ended |= runs.named_ids(reading, {(past.dag_id, past.run_id) for past in cleared})

        seen = Changes(set(changed), {run: states.get(run) for run in ended})
        passed_over, unchanged = set(), set()
        if last and not last.runs.backlog_after:  # a part of a backlog leaves some of its events to the next
            passed_over = last.done_with.intersection(changed)
            unchanged = seen.unchanged_runs(last.changes) - named_ids
        changed = [row for row in changed if row not in passed_over and row.run not in unchanged]
        found = outcomes.read(reading, Profiles(self._graphs), changed, ended - unchanged, done, cleared)
        return _Found(found, seen, passed_over, chosen)

    def _new(self, found: _Found, since: datetime, now: datetime) -> list[Outcome]:
        wanted: dict[Identity, Outcome] = {}
        backlog_after = found.runs.backlog_after
        for outcome in sorted(found.outcomes, key=lambda outcome: outcomes.in_order(outcome.event)):
            # A later part of a backlog brings what happened later, but not what is dated in the future.
            comes_later = backlog_after and backlog_after < outcome.event.at <= now
            if since <= outcome.event.at and not comes_later:
                wanted.setdefault(outcome.event.identity, outcome)
        known = self._known(wanted.keys()) if wanted else set()
        return [outcome for identity, outcome in wanted.items() if identity not in known]

    def _follow_logs(self, new: Sequence[Outcome], index: SnapshotIndex, now: datetime) -> list[Event]:
        """Return the failures whose logs came after their events were stored."""
        events = []
        for outcome in (each for each in new if each.event.is_failure):
            if any(seen.output for seen in index.of(outcome)):  # the exception held the command's output
                self._log_lookups.forget(outcome.event)
            else:
                events.append(index.complete(outcome))
        amended = self._log_lookups.follow(events, now, with_lines=self._takes_log_lines())
        self._errors |= {event.identity: event for event in amended if event.identity in self._errors}
        return amended

    def _complete(self, outcome: Outcome, snapshot_index: SnapshotIndex) -> Event:
        event = self._log_lookups.complete(snapshot_index.complete(outcome))
        if event.kind == "task" and event.state == "failed":
            self._errors[event.identity] = event
            if len(self._errors) > REMEMBERED_ERRORS:
                del self._errors[next(iter(self._errors))]
        elif outcome.first_failure:
            first = self._errors.get(outcome.first_failure.event.identity)
            first = first or snapshot_index.complete(outcome.first_failure)
            event = with_failure_of(event, first)
        return with_reason(event)

    def _describe(self, events: list[Event]) -> list[Event]:
        if not any(event.is_failure for event in events):
            return events
        try:
            with self._metadata.read() as reading:
                pages = reading.pages(self._base_url())
                events = context.describe(reading, self._graphs, pages, events)
                events = extra_context.describe(reading, self._graphs, settings.option, events)
        except Exception:
            log.exception("Cannot describe the new failures in full; their messages will have less context")
        return events


def _done_with(found: Sequence[Outcome], new: Sequence[Outcome]) -> set[TryRow]:
    """Return the rows that need no other row to be classified, and whose events the store has."""
    unstored = {outcome.event.identity for outcome in new}
    plain = {outcome.row for outcome in found if outcome.row and is_plain(outcome.row)}
    return plain - {outcome.row for outcome in found if outcome.event.identity in unstored}


def _hold(
    new: Sequence[Outcome], snapshot_index: SnapshotIndex, log_lookups: LogLookups, now: datetime
) -> tuple[list[Outcome], list[Outcome]]:
    """Hold back each failure whose snapshot or log may still arrive, and what must follow it.

    For a snapshot that is the rest of its run. A log takes longer, so only the task's own later events and
    the run's, which takes its reason, wait for that.
    """
    ready, held, held_runs = [], [], set()
    awaiting_logs: set[tuple[str | None, RecoveryKey]] = set()
    for outcome in new:
        event = outcome.event
        awaits_snapshot = event.is_failure and abs(now - event.at) < HOLD and not snapshot_index.of(outcome)
        if awaits_snapshot:
            held_runs.add(event.run_key)
        own = (event.run_key, recovery_key_of(event))
        if log_lookups.awaits(event):
            awaiting_logs |= {own, (event.run_key, RUNS)}
        if event.run_key in held_runs or own in awaiting_logs:
            held.append(outcome)
        else:
            ready.append(outcome)
    return ready, held
