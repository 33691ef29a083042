"""Summarizes any number of failures in bounded space.

Silences and routes match a failure by its labels, so only failures with equal labels share an entry. As a
summary grows, more labels may differ within an entry. It then keeps samples with the lowest and the highest
value of each such label, and a test holds for the entry only if it holds for all of them.
"""

import json
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import chain
from operator import attrgetter, methodcaller

from airflow_windsock.alerts.messages import MAX_LISTED, Entry, map_names
from airflow_windsock.model.events import FAILURE_LABELS, LABELS, Context, Event, field_of

MAX_EXACT = 100  # entries; past this, the run and the error's text may differ within one
MAX_ERRORS = 1000  # past this, a task's further errors share one
MAX_ENTRIES = 2000  # past this, failures are only counted and sampled
MAX_MAP_INDEXES = 20

Problem = tuple[str | None, ...]  # a task and an error
EventPredicate = Callable[[Event], bool]
_OVERFLOW = ""  # the key of the samples of the failures that no entry holds
_NO_CONTEXT = Context()
_MATCHED = (*LABELS, "legacy_fingerprint")


def _labels_but(ignored: Container[str]) -> Callable[[Event], tuple[object, ...]]:
    return attrgetter(*(field_of(label) for label in _MATCHED if label not in ignored))


_all_labels = _labels_but(())
_error_labels = _labels_but({"run_id", "error", "reason"})
_task_labels = _labels_but({"run_id", "legacy_fingerprint", *FAILURE_LABELS})


class SummaryIndex:
    """What a message needs to know of all of a summary's entries, so that it need not read them all."""

    def __init__(self) -> None:
        self.keys: dict[str, dict[str, None]] = {}  # by DAG, in the entries' order
        self.owners: set[str] = set()
        self.has_emails = False  # or had

    def add(self, key: str, event: Event) -> None:
        self.keys.setdefault(event.dag_id, {})[key] = None
        self.owners.update(event.owners)
        self.has_emails |= bool(event.context.emails)


@dataclass
class FailureSummary:
    count: int = 0  # more than the entries hold, once they are at their cap
    entries: dict[str, Entry] = field(default_factory=dict)
    samples: dict[str, tuple[Event, ...]] = field(default_factory=dict)  # of entries whose labels differ

    def __post_init__(self) -> None:
        self._index: SummaryIndex | None = None  # no field, so it is not stored

    @classmethod
    def of(cls, event: Event) -> "FailureSummary":
        return cls(1, {_problem(event): _entry_of(event)})

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: "FailureSummary") -> "FailureSummary":
        total = FailureSummary(self.count, dict(self.entries), dict(self.samples))
        total.add(other)
        return total

    @property
    def examples(self) -> list[Event]:
        return [entry.latest for entry in self.entries.values()]

    @property
    def representatives(self) -> list[Event]:
        """Returns the failures that stand for all the others when silences and routes are matched."""
        return [*self.examples, *chain.from_iterable(self.samples.values())]

    @property
    def index(self) -> SummaryIndex:
        if self._index:
            return self._index
        index = SummaryIndex()
        for key, entry in self.entries.items():
            index.add(key, entry.latest)
        if len(self.entries) > 1:  # most have one, and a kept index would be their larger part
            self._index = index
        return index

    def of_dag(self, dag_id: str) -> list[Entry]:
        return [self.entries[key] for key in self.index.keys.get(dag_id, ())]

    def has_problem(self, event: Event) -> bool:
        """Returns whether it holds a failure of the same task with the same error."""
        legacy = self.entries.get(_problem(event, event.legacy_fingerprint))
        return _problem(event) in self.entries or (legacy is not None and legacy.latest.is_legacy)

    def add(self, other: "FailureSummary") -> None:
        self.count += other.count
        for key, entry in other.entries.items():
            self._put(entry, other.samples.get(key, ()))
        if overflow := other.samples.get(_OVERFLOW):
            self._sample(_OVERFLOW, overflow)

    def add_samples(self, events: Iterable[Event]) -> None:
        """Notes the labels of failures that its entries have counted already."""
        for event in events:
            entry = self.entries.get(key := _problem(event))
            if entry and entry.count > 1:
                self._sample(key, (entry.latest, event))

    def update(self, condition: Event) -> bool:
        """Updates a condition's description. Returns whether that has changed an entry."""
        for key, entry in self.entries.items():
            if entry.latest.run_key == condition.run_key and entry.latest.error != condition.error:
                self.entries[key] = replace(entry, latest=replace(entry.latest, error=condition.error))
                return True
        return False

    def has_example(self, event: Event) -> bool:
        return any(self.entries[key].latest.identity == event.identity for key in self._keys_alike(event))

    def replace_failure(self, before: Event, after: Event) -> bool:
        """Moves a failure to the entry of its new error. Returns whether an entry had it."""
        alike = self._keys_alike(before)
        if not alike:
            return False
        self._index = None
        own = min(alike, key=lambda key: self.entries[key].latest.identity != before.identity)
        if len(self.entries) > MAX_LISTED:  # so many that their order is not worth keeping
            if self.entries[own].count > 1:
                self.entries[own] = _without(self.entries[own], before)
            else:
                del self.entries[own]
                self.samples.pop(own, None)
            self._put(_entry_of(after), ())
            return True
        entries, samples = self.entries, self.samples
        self.entries, self.samples = {}, {key: samples[key] for key in samples.keys() & {_OVERFLOW}}
        for key, entry in entries.items():  # all are put anew, as an entry's key depends on those before it
            if key == own:
                self._put(_entry_of(after), ())
            if key != own or entry.count > 1:
                self._put(_without(entry, before) if key == own else entry, samples.get(key, ()))
        return True

    def split(self, test: EventPredicate) -> tuple["FailureSummary", "FailureSummary"]:
        """Returns the failures for which a test does not hold, or may not, and those for which it does."""
        passes = {
            key: test(entry.latest) and all(map(test, self.samples.get(key, ())))
            for key, entry in self.entries.items()
        }
        overflow = self.samples.get(_OVERFLOW, ())
        exception = next((event for event in overflow if not test(event)), None)
        overflow_passes = exception is None if overflow else all(passes.values())
        if all(each == overflow_passes for each in passes.values()) and passes:
            return (FailureSummary(), self) if overflow_passes else (self, FailureSummary())
        parts = {False: FailureSummary(), True: FailureSummary()}
        for key, entry in self.entries.items():
            parts[passes[key]].count += entry.count
            parts[passes[key]]._put(entry, self.samples.get(key, ()))
        rest = parts[overflow_passes]
        rest.count += self.count - parts[False].count - parts[True].count
        if overflow:
            rest._sample(_OVERFLOW, overflow)
            if not rest.entries:  # a message needs a failure to show
                rest._put(Entry(exception or overflow[0]), ())
        return parts[False], parts[True]

    def _key(self, event: Event) -> str:
        """Returns an entry's key: the task and error for the first such entry, and a hash for the rest."""
        size, problem = len(self.entries), _problem(event)
        labels = _all_labels if size < MAX_EXACT else _error_labels if size < MAX_ERRORS else _task_labels
        first = self.entries.get(problem)
        if labels(first.latest) == labels(event) if first else size < MAX_ERRORS:
            return problem
        return _hash(labels(event))

    def _keys_alike(self, event: Event) -> list[str]:
        """Returns the keys of the entries whose example has all of a failure's labels."""
        labels = _all_labels(event)
        if len(self.entries) <= MAX_LISTED:
            keys: Iterable[str] = self.entries
        else:
            hashes = (_hash(some(event)) for some in (_all_labels, _error_labels, _task_labels))
            keys = filter(self.entries.__contains__, (_problem(event), *hashes))
        return [key for key in keys if _all_labels(self.entries[key].latest) == labels]

    def _put(self, entry: Entry, samples: Sequence[Event]) -> None:
        key = self._key(entry.latest)
        if held := self.entries.get(key):
            self.entries[key] = _merged(held, entry)
            if _all_labels(held.latest) != _all_labels(entry.latest):
                samples = (held.latest, entry.latest, *samples)
        elif len(self.entries) < MAX_ENTRIES:
            self.entries[key] = entry
        else:
            key, samples = _OVERFLOW, (entry.latest, *samples)
        if samples:
            self._sample(key, samples)
        if self._index and key != _OVERFLOW:
            self._index.add(key, entry.latest)

    def _sample(self, key: str, events: Iterable[Event]) -> None:
        """Keeps each label's lowest and highest value. A prefix glob that matches both matches all."""
        distinct = {_all_labels(event): event for event in (*self.samples.get(key, ()), *events)}
        columns = zip(_MATCHED, zip(*distinct, strict=True), strict=True)
        differing = [label for label, values in columns if len(set(values)) > 1] or LABELS[:1]
        extremes = (
            pick(distinct.values(), key=methodcaller("values", label))
            for label in differing
            for pick in (min, max)
        )
        self.samples[key] = tuple(map(_without_context, {id(event): event for event in extremes}.values()))


def by_problem(entries: Iterable[Entry]) -> dict[Problem, Entry]:
    """Merges the entries of each task and error."""
    merged: dict[Problem, Entry] = {}
    for entry in entries:
        key = problem_labels(entry.latest)
        merged[key] = _merged(merged[key], entry) if key in merged else entry
    return merged


def held_by(*summaries: FailureSummary) -> EventPredicate:
    """Makes a test of whether the summaries hold a failure like a given one, in whatever run."""
    if any(len(summary.entries) >= MAX_ERRORS for summary in summaries):
        return lambda event: True
    # One without an error stands for any, as a late snapshot may have given it one since.
    known = {
        (_task_labels(each), each.error and _problem(each))
        for summary in summaries
        for each in summary.representatives
    }
    return lambda event: any(
        (_task_labels(event), error) in known
        for error in (None, _problem(event), _problem(event, event.legacy_fingerprint))
    )


def _hash(labels: tuple[object, ...]) -> str:
    return blake2b(json.dumps(labels).encode(), digest_size=8).hexdigest()


def _problem(event: Event, fingerprint: str | None = None) -> str:
    return json.dumps(problem_labels(event, fingerprint))


def problem_labels(event: Event, fingerprint: str | None = None) -> Problem:
    subject = event.file or event.asset or event.component
    if subject:
        subject = " ".join([subject, *(value for _, value in event.qualifiers)])
    return event.dag_id, event.task_id, subject, fingerprint or event.fingerprint or event.error_type


def _without_context(event: Event) -> Event:
    return event if event.context is _NO_CONTEXT else replace(event, context=_NO_CONTEXT)


def _entry_of(event: Event) -> Entry:
    return Entry(event, 1, (event.map_index,) if event.map_index >= 0 else (), map_names([event]))


def _without(entry: Entry, event: Event) -> Entry:
    indexes = tuple(index for index in entry.map_indexes if index != event.map_index)
    names = tuple(named for named in entry.map_names if named[0] in indexes)
    return Entry(entry.latest, entry.count - 1, indexes, names)


def _merged(first: Entry, second: Entry) -> Entry:
    latest = second.latest if second.latest.at >= first.latest.at else first.latest
    if not (first.map_indexes or second.map_indexes):
        return Entry(latest, first.count + second.count)
    indexes = tuple(sorted({*first.map_indexes, *second.map_indexes})[:MAX_MAP_INDEXES])
    older, newer = (first, second) if latest is second.latest else (second, first)
    names = dict(older.map_names + newer.map_names)  # an index may be another item in the next run
    named = tuple((index, names[index]) for index in indexes if index in names)
    return Entry(latest, first.count + second.count, indexes, named)
