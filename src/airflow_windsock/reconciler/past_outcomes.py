"""Airflow's earlier outcomes, a stretch of time at once, so that no transaction is long."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from airflow_windsock.host.db import runs, tries, user_actions
from airflow_windsock.host.db.graphs import Graphs
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.host.db.records import TAKES_EFFECT, Span
from airflow_windsock.model.events import Context, Event
from airflow_windsock.model.fingerprints import fingerprinted
from airflow_windsock.reconciler import outcomes

BATCH = 2500  # tries
# No index has the times. So the tables are scanned, once for this many batches, for which runs to look up.
BATCHES_PER_SCAN = 100


class _Stretch(NamedTuple):
    start: datetime
    end: datetime
    with_tries: set[int]  # the runs in which a try may have ended in it
    ended: set[int]


def batches(metadata: Metadata, since: datetime, until: datetime) -> Iterator[list[Event]]:
    """Those from `since` up to, but not including, `until`."""
    with metadata.read() as reading:
        bounds = (
            sorted({since, *tries.end_times(reading, since, until, BATCH), until}) if since < until else []
        )
        done_by_people = user_actions.since(reading, since - TAKES_EFFECT)

    # An outcome can be later than its row's `end_date`, as a mark is. It then waits for its own batch.
    waiting: list[Event] = []
    profiles = outcomes.Profiles(Graphs())
    for start, end, with_tries, ended in _stretches(metadata, bounds):
        with metadata.read() as reading:
            changed = tries.ended_in_runs(reading, with_tries, start, end, or_changed=start == since)
            found = outcomes.read(reading, profiles, changed, ended, done_by_people)
        fresh = (_bare(outcome.event) for outcome in found if start <= outcome.event.at < until)
        events = {event.identity: event for event in sorted([*waiting, *fresh], key=outcomes.in_order)}
        waiting = [event for event in events.values() if event.at >= end]
        if batch := [event for event in events.values() if event.at < end]:
            yield batch


def count(metadata: Metadata, since: datetime, until: datetime) -> int:
    with metadata.read() as reading:
        return tries.count_ended(reading, since, until) + runs.count_ended(reading, since, until)


def _stretches(metadata: Metadata, bounds: list[datetime]) -> Iterator[_Stretch]:
    """The first also has what ended before it, and has changed since."""
    for place in range(0, len(bounds) - 1, BATCHES_PER_SCAN):
        some = bounds[place : place + BATCHES_PER_SCAN + 1]
        with metadata.read() as reading:
            of_tries = tries.spans(reading, some[0], some[-1], or_changed=place == 0)
            of_runs = runs.spans(reading, some[0], some[-1], or_changed=place == 0)
        yield from map(_Stretch, some, some[1:], _reaching(of_tries, some), _reaching(of_runs, some))


def _reaching(spans: list[Span], bounds: list[datetime]) -> list[set[int]]:
    """The runs that reach into each stretch. What is before the first bound belongs to the first."""
    cuts = bounds[1:-1]
    found: list[set[int]] = [set() for _ in bounds[1:]]
    for run, first, last in spans:
        for stretch in found[bisect_right(cuts, first) : bisect_right(cuts, last) + 1]:
            stretch.add(run)
    return found


def _bare(event: Event) -> Event:
    return fingerprinted(replace(event, context=Context())) if event.is_failure else event
