"""A rule: which events it counts, and in which groups."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import translate
from itertools import product
from typing import Literal

from airflow_windsock.events import Event, Kind, Label, State

When = Literal["task_failed", "task_retried", "dag_failed"]
Severity = Literal["info", "warning", "critical"]
Resolve = Literal["recovery", "quiet"]

# One combination of a rule's `per` labels, with None for a label that the event lacks.
Group = tuple[tuple[Label, str | None], ...]

WHEN_OF_OUTCOME: Mapping[tuple[Kind, State], When] = {
    ("task", "failed"): "task_failed",
    ("task", "retry"): "task_retried",
    ("dag", "failed"): "dag_failed",
}


class Matcher:
    """Globs for labels. Every label must fit; any of its globs may."""

    def __init__(self, globs: Mapping[Label, Sequence[str]]) -> None:
        self.globs = {label: tuple(patterns) for label, patterns in globs.items()}
        self._tests = {label: _any_glob(patterns) for label, patterns in globs.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matcher) and self.globs == other.globs

    def __hash__(self) -> int:
        return hash(frozenset(self.globs.items()))

    def __repr__(self) -> str:
        return f"Matcher({self.globs})"

    def misfit(self, event: Event) -> Label | None:
        """The first label that does not fit, if there is one."""
        for label, fits in self._tests.items():
            if not any(map(fits, event.values(label))):
                return label
        return None

    def fits(self, event: Event) -> bool:
        return self.misfit(event) is None

    def allows(self, label: Label, value: str) -> bool:
        """Whether an event with this value could fit, whatever its other labels."""
        return label not in self._tests or bool(self._tests[label](value))


def _any_glob(patterns: Sequence[str]) -> Callable[[str], object]:
    tests = [re.compile(translate(pattern)).match for pattern in patterns]
    return tests[0] if len(tests) == 1 else lambda value: any(test(value) for test in tests)


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    when: When
    match: Matcher | None = None
    exclude: Matcher | None = None
    per: tuple[Label, ...] = ("dag_id",)
    threshold: int = 1
    within: timedelta = timedelta(hours=1)
    distinct: Label | None = None
    resolve: Resolve | None = None
    expire_after: timedelta = timedelta(days=35)
    settle: timedelta = timedelta(minutes=10)
    severity: Severity = "warning"
    notify: tuple[str, ...] = ()

    @property
    def resolves_by(self) -> Resolve:
        return self.resolve or ("recovery" if "dag_id" in self.per else "quiet")

    def selects(self, event: Event) -> bool:
        """Whether `match` and `exclude` let the event through."""
        if self.match and not self.match.fits(event):
            return False
        return not (self.exclude and self.exclude.globs and self.exclude.fits(event))

    def groups(self, event: Event) -> list[Group]:
        choices = (
            [(label, value) for value in dict.fromkeys(event.values(label)) or [None]] for label in self.per
        )
        return list(product(*choices))
