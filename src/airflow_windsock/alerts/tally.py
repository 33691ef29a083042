"""Failures folded into a summary of bounded size."""

from collections.abc import Callable
from dataclasses import dataclass, field

from airflow_windsock.alerts.messages import Entry
from airflow_windsock.events import Event

MAX_ENTRIES = 25
MAX_MAP_INDEXES = 20


@dataclass(slots=True)
class Tally:
    count: int = 0  # more than the entries hold, once they are at their cap
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def of(cls, event: Event) -> "Tally":
        return cls(1, [Entry(event, 1, (event.map_index,) if event.map_index >= 0 else ())])

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: "Tally") -> "Tally":
        by_key = {_key(entry.latest): entry for entry in self.entries}
        for entry in other.entries:
            key = _key(entry.latest)
            by_key[key] = _merged(by_key[key], entry) if key in by_key else entry
        return Tally(self.count + other.count, list(by_key.values())[:MAX_ENTRIES])

    def split(self, moves: Callable[[Event], bool]) -> tuple["Tally", "Tally"]:
        """What stays and what moves. The failures past the cap move only when all others do."""
        staying: list[Entry] = []
        moving: list[Entry] = []
        for entry in self.entries:
            (moving if moves(entry.latest) else staying).append(entry)
        moved = sum(entry.count for entry in moving) if staying else self.count
        return Tally(self.count - moved, staying), Tally(moved, moving)


def _key(event: Event) -> tuple[str | None, ...]:
    subject = event.file or event.asset or event.component
    return event.dag_id, event.task_id, subject, event.fingerprint or event.error_type


def _merged(first: Entry, second: Entry) -> Entry:
    latest = second.latest if second.latest.at >= first.latest.at else first.latest
    indexes = sorted({*first.map_indexes, *second.map_indexes})
    return Entry(latest, first.count + second.count, tuple(indexes[:MAX_MAP_INDEXES]))
