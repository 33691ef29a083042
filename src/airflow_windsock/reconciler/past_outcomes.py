"""Reads Airflow's earlier outcomes, one short period at a time, so that no transaction is long."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.host.db import runs, tries, user_actions
from airflow_windsock.host.db.graphs import Graphs
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.host.db.records import TAKES_EFFECT
from airflow_windsock.ingest.failure_reasons import with_reason
from airflow_windsock.model.events import NO_CONTEXT, Event
from airflow_windsock.reconciler import outcomes
from airflow_windsock.reconciler.periods import runs_by_period

BATCH = 2500  # tries
# No index has the times. So the tables are scanned, once for this many batches, for which runs to look up.
BATCHES_PER_SCAN = 100


class _Period(NamedTuple):
    start: datetime
    end: datetime
    with_tries: set[int]  # the runs in which a try may have ended in it
    ended: set[int]


def batches(metadata: Metadata, since: datetime, until: datetime) -> Iterator[list[Event]]:
    """Yield the events from `since` to just before `until`, oldest first, in batches, with no context."""
    if since >= until:
        return
    with metadata.read() as reading:
        bounds = sorted({since, *tries.end_times(reading, since, until, BATCH), until})
        done_by_people = user_actions.since(reading, since - TAKES_EFFECT)

    # An outcome can be later than its row's `end_date`, as a mark is. It then waits for its own batch.
    waiting: list[Event] = []
    profiles = outcomes.Profiles(Graphs())
    for start, end, with_tries, ended in _periods(metadata, bounds):
        with metadata.read() as reading:
            changed = tries.ended_in_runs(reading, with_tries, start, end, or_changed=start == since)
            found = outcomes.read(reading, profiles, changed, ended, done_by_people)
        fresh = (_without_context(outcome.event) for outcome in found if start <= outcome.event.at < until)
        events = {event.identity: event for event in sorted([*waiting, *fresh], key=outcomes.in_order)}
        waiting = [event for event in events.values() if event.at >= end]
        if batch := [event for event in events.values() if event.at < end]:
            yield batch


def of_airflow(since: datetime, until: datetime) -> Iterator[list[Event]]:
    """Yield the `batches` of this Airflow, over a connection of their own, which a forked process needs."""
    with closing(Metadata.of_airflow()) as metadata:
        yield from batches(metadata, since, until)


def count(metadata: Metadata, since: datetime, until: datetime) -> int:
    """Return about how many events `batches` yields."""
    with metadata.read() as reading:
        return tries.count_ended(reading, since, until) + runs.count_ended(reading, since, until)


def _periods(metadata: Metadata, bounds: list[datetime]) -> Iterator[_Period]:
    """Yield the periods between the bounds. The first also has what ended earlier and changed since."""
    for place in range(0, len(bounds) - 1, BATCHES_PER_SCAN):
        some = bounds[place : place + BATCHES_PER_SCAN + 1]
        with metadata.read() as reading:
            of_tries = tries.spans(reading, some[0], some[-1], or_changed=place == 0)
            of_runs = runs.spans(reading, some[0], some[-1], or_changed=place == 0)
        yield from map(_Period, some, some[1:], runs_by_period(of_tries, some), runs_by_period(of_runs, some))


def _without_context(event: Event) -> Event:
    return with_reason(replace(event, context=NO_CONTEXT)) if event.is_failure else event
