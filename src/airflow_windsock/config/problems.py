"""This module defines the errors of a configuration, each with its file and line."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    source: str
    line: int | None  # none where the whole file is at fault
    text: str  # the cause and the fix; never a secret

    def __str__(self) -> str:
        place = f"{self.source}:{self.line}" if self.line else self.source
        return f"{place}: {self.text}"


class ConfigError(Exception):
    """A configuration cannot be used. Its text has one line for each problem, in the file's order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class BlankFileError(ConfigError):
    """The file is empty, or holds only comments."""
