"""Chooses the runs that a pass reads, so that it has a bounded amount to do however much has changed.

A pass finds the runs that may have changed through indexes. Without a last pass to go by, or long after it,
it scans the tables instead, and reads a backlog in parts, oldest first. A sweep adds the runs that a scan
finds, for changes that no index reveals. All of them overlap with the last, as rows commit out of order.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_windsock.host.db import changes, runs
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.reconciler.periods import runs_by_period
from airflow_windsock.reconciler.position import Position
from airflow_windsock.reconciler.sweeps import SWEEP_EVERY, Sweep

OVERLAP = timedelta(seconds=30)
LONG_GAP = 2 * SWEEP_EVERY  # between two passes, after which there may be a backlog
BACKLOG_ROWS = 10_000  # in one pass
PARTS_PER_SCAN = 50  # of a backlog, so that a scan ends in time however long the outage was


class BacklogPart(NamedTuple):
    until: datetime
    runs: set[int]


@dataclass(frozen=True)
class ChangedRuns:
    """The runs of one pass, and what the next pass needs to find its own."""

    followed: set[int]  # to read from shortly before the position
    swept: set[int]  # to read from `sweep.after`
    scanned: Collection[int] | None  # all that have changed since then, if the sweep has begun in this pass
    sweep: Sweep  # what is left of it
    backlog_after: datetime | None  # what changed later is left to the next pass
    planned: Sequence[BacklogPart]  # the parts of that whose runs are known, so that they need no scan
    open_runs: set[int]
    newest_run: int
    at: datetime


def find(
    reading: Reading, start: Position, last: ChangedRuns | None, now: datetime, *, must_sweep: bool
) -> ChangedRuns:
    """`last` is the pass that ended at `start`, if that was this engine's."""
    last = last if last and now - last.at <= LONG_GAP else None
    open_runs = runs.open_ids(reading)
    newest = runs.newest_ids(reading, last.newest_run if last else None)
    newest_run = max(newest, default=0)
    if last and last.planned and last.planned[0].until < now:
        (part, *rest), (swept, sweep) = last.planned, last.sweep.take_turn()
        return ChangedRuns(part.runs, swept, None, sweep, part.until, rest, open_runs, newest_run, now)

    followed: set[int] = set()
    unread_after = last.backlog_after if last else start.read_until
    backlog_after, planned = None, []
    if unread_after:
        ends = changes.times_after_tries(reading, unread_after, now, BACKLOG_ROWS, PARTS_PER_SCAN)
        backlog_after = ends[0] if ends else None
        planned = _parts(reading, [end for end in ends if end < now - OVERLAP])
    elif last:
        followed = open_runs | last.open_runs | newest | runs.logged_ids(reading, start.read_until - OVERLAP)

    if last is None or (not unread_after and (must_sweep or last.sweep.is_due_again(now))):
        begins, sweep = True, Sweep(min(start.swept_until, start.read_until), now)
    else:
        begins, sweep = False, last.sweep
    found = {}
    if after := sweep.after if begins else unread_after:
        found = changes.by_run(reading, after, backlog_after, (unread_after or now, backlog_after or now))
        followed |= {run for run, own in found.items() if own.unread}
        sweep = sweep.adding({run: own for run, own in found.items() if own.rows > own.unread})
    swept, sweep = sweep.take_turn()
    scanned = found.keys() if begins else None
    return ChangedRuns(followed, swept, scanned, sweep, backlog_after, planned, open_runs, newest_run, now)


def _parts(reading: Reading, bounds: Sequence[datetime]) -> list[BacklogPart]:
    """Return the parts between the bounds, from one scan."""
    spans = changes.spans(reading, bounds[0], bounds[-1]) if bounds[1:] else ()
    return list(map(BacklogPart, bounds[1:], runs_by_period(spans, bounds)))
