"""Airflow's earlier outcomes, a stretch of time at once, so that no transaction is long."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from airflow_windsock.alerts.tracker import LONG_AGO
from airflow_windsock.events import Context, Event
from airflow_windsock.fingerprints import fingerprinted
from airflow_windsock.host import actions, runs, tries
from airflow_windsock.host.graphs import Graphs
from airflow_windsock.host.metadata import Metadata
from airflow_windsock.host.records import Span
from airflow_windsock.listeners import outcomes
from airflow_windsock.listeners.verdicts import TAKES_EFFECT

BATCH = 5000  # tries
# No index has the times. So the tables are scanned, once for this many batches, for which runs to look up.
BATCHES_PER_SCAN = 50


class _Stretch(NamedTuple):
    start: datetime
    end: datetime
    with_tries: set[int]  # the runs in which a try may have ended in it
    ended: set[int]


def batches(metadata: Metadata, graphs: Graphs, since: datetime, until: datetime) -> Iterator[list[Event]]:
    """Those from `since` up to, but not including, `until`."""
    with metadata.read() as reading:
        bounds = (
            sorted({since, *tries.end_times(reading, since, until, BATCH), until}) if since < until else []
        )
        done_by_people = actions.since(reading, since - TAKES_EFFECT)

    # An outcome can be later than its row's `end_date`, as a mark is. It then waits for its own batch.
    waiting: list[Event] = []
    profiles = outcomes.Profiles(graphs)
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
        for start, end in pairwise(some):
            earliest = LONG_AGO if start == bounds[0] else start
            yield _Stretch(start, end, _reaching(of_tries, earliest, end), _reaching(of_runs, earliest, end))


def _reaching(spans: list[Span], start: datetime, end: datetime) -> set[int]:
    return {run for run, first, last in spans if first < end and last >= start}


def _bare(event: Event) -> Event:
    return fingerprinted(replace(event, context=Context())) if event.is_failure else event
