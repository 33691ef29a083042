"""Failures folded into a summary of bounded size."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from airflow_windsock.alerts.messages import Entry
from airflow_windsock.events import Event

MAX_ENTRIES = 1000  # far more than a message lists, as silences and mutes judge each by itself
MAX_LISTED = 25
MAX_MAP_INDEXES = 20


@dataclass(slots=True)
class Tally:
    count: int = 0  # more than the entries hold, once they are at their cap
    entries: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def of(cls, event: Event) -> "Tally":
        return cls(1, {_key(event): Entry(event, 1, (event.map_index,) if event.map_index >= 0 else ())})

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(self.count, dict(self.entries))
        total.add(other)
        return total

    @property
    def examples(self) -> list[Event]:
        return [entry.latest for entry in self.entries.values()]

    @property
    def listed(self) -> tuple[Entry, ...]:
        return tuple(islice(self.entries.values(), MAX_LISTED))

    def add(self, other: "Tally") -> None:
        self.count += other.count
        for key, entry in other.entries.items():
            if key in self.entries:
                self.entries[key] = _merged(self.entries[key], entry)
            elif len(self.entries) < MAX_ENTRIES:
                self.entries[key] = entry

    def split(self, moves: Callable[[Event], bool]) -> tuple["Tally", "Tally"]:
        """What stays and what moves. The failures past the cap move only when all others do."""
        staying: dict[str, Entry] = {}
        moving: dict[str, Entry] = {}
        for key, entry in self.entries.items():
            (moving if moves(entry.latest) else staying)[key] = entry
        moved = sum(entry.count for entry in moving.values()) if staying else self.count
        return Tally(self.count - moved, staying), Tally(moved, moving)


def _key(event: Event) -> str:
    subject = event.file or event.asset or event.component
    return json.dumps([event.dag_id, event.task_id, subject, event.fingerprint or event.error_type])


def _merged(first: Entry, second: Entry) -> Entry:
    latest = second.latest if second.latest.at >= first.latest.at else first.latest
    indexes = sorted({*first.map_indexes, *second.map_indexes})
    return Entry(latest, first.count + second.count, tuple(indexes[:MAX_MAP_INDEXES]))
