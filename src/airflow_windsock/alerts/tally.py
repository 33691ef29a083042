"""Failures folded into a summary of bounded size."""

from bisect import insort
from dataclasses import dataclass, field

from airflow_windsock.alerts.messages import Entry
from airflow_windsock.events import Event

MAX_ENTRIES = 25
MAX_MAP_INDEXES = 20


@dataclass(slots=True)
class Tally:
    count: int = 0
    entries: list[Entry] = field(default_factory=list)

    def add(self, event: Event) -> None:
        self.count += 1
        key = _key(event)
        for position, entry in enumerate(self.entries):
            if _key(entry.latest) == key:
                self.entries[position] = _joined(entry, event)
                return
        if len(self.entries) < MAX_ENTRIES:
            self.entries.append(_joined(Entry(event, count=0), event))


def _key(event: Event) -> tuple[str | None, ...]:
    return event.dag_id, event.task_id, event.fingerprint or event.error_type


def _joined(entry: Entry, event: Event) -> Entry:
    indexes = list(entry.map_indexes)
    if event.map_index >= 0 and event.map_index not in indexes:
        insort(indexes, event.map_index)
    latest = event if event.at >= entry.latest.at else entry.latest
    return Entry(latest, entry.count + 1, tuple(indexes[:MAX_MAP_INDEXES]))
