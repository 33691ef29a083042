"""The two mixes of events at which rates are measured."""

from collections import Counter
from itertools import islice

from benchmarks import outcomes

STORM_EVENTS = 30_000


def storm(fleet, size):
    """Every run fails, and all but a tenth of the events that are no failure are left out."""
    events = enumerate(outcomes.events(fleet, failing=2))
    return islice((event for number, event in events if event.is_failure or number % 10 == 0), size)


class Mix(Counter):
    """Counts the events that pass through it."""

    def of(self, events):
        for event in events:
            self["events"] += 1
            self["failures"] += event.is_failure
            yield event

    def __str__(self):
        return f"{self['events']:,} events, {self['failures'] / self['events']:.0%} failures"
