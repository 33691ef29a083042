"""Airflow's earlier outcomes, a stretch of time at once, so that no transaction is long."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from airflow_windsock.events import Context, Event
from airflow_windsock.fingerprints import fingerprinted
from airflow_windsock.host import actions, runs, tries
from airflow_windsock.host.graphs import Graphs
from airflow_windsock.host.metadata import Metadata
from airflow_windsock.listeners import outcomes
from airflow_windsock.listeners.verdicts import TAKES_EFFECT

BATCH = 20_000


def batches(metadata: Metadata, graphs: Graphs, since: datetime, until: datetime) -> Iterator[list[Event]]:
    """Those from `since` up to, but not including, `until`."""
    with metadata.read() as reading:
        bounds = (
            sorted({since, *tries.end_times(reading, since, until, BATCH), until}) if since < until else []
        )
        done_by_people = actions.since(reading, since - TAKES_EFFECT)

    # An outcome can be later than its row's `end_date`, as a mark is. It then waits for its own batch.
    waiting: list[Event] = []
    for start, end in pairwise(bounds):
        with metadata.read() as reading:
            changed = tries.ended(reading, start, end, or_changed=start == since)
            ended = runs.ended_ids(reading, start, end, or_changed=start == since)
            found = outcomes.read(reading, graphs, changed, ended, done_by_people)
        fresh = (_bare(outcome.event) for outcome in found if start <= outcome.event.at < until)
        events = {event.identity: event for event in sorted([*waiting, *fresh], key=outcomes.in_order)}
        waiting = [event for event in events.values() if event.at >= end]
        if batch := [event for event in events.values() if event.at < end]:
            yield batch


def count(metadata: Metadata, since: datetime, until: datetime) -> int:
    with metadata.read() as reading:
        return tries.count_ended(reading, since, until) + runs.count_ended(reading, since, until)


def _bare(event: Event) -> Event:
    return fingerprinted(replace(event, context=Context())) if event.is_failure else event
