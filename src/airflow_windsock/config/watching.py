"""Follows the configuration file as it is edited."""

import time
from collections.abc import Callable
from pathlib import Path

from airflow_windsock.config.model import Config
from airflow_windsock.config.parsing import read_text
from airflow_windsock.config.problems import ConfigError, Problem

LOOK_EVERY = 0.5


class WatchedFile:
    def __init__(
        self, path: Path, parse: Callable[[str], Config], monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self.path = path
        self.text: str | None = None  # the last good one, like `config`
        self.config: Config | None = None
        self.problem: ConfigError | None = None
        self.absent = False  # missing or blank, as opposed to wrong
        self._parse = parse
        self._monotonic = monotonic
        self._looked_at: float | None = None
        self._seen: object = None
        self._adopted: object = None

    def refresh(self) -> None:
        """Adopts what two looks in a row agree on: a file that is half written can still be valid YAML."""
        first = self._looked_at is None
        if self._looked_at is not None and self._monotonic() - self._looked_at < LOOK_EVERY:
            return
        self._looked_at = self._monotonic()
        content: str | tuple[Problem, ...]
        try:
            content = read_text(self.path)
        except ConfigError as error:
            content = error.problems
        if (first or content == self._seen) and content != self._adopted:
            self._adopt(content)
        self._seen = content

    def _adopt(self, content: str | tuple[Problem, ...]) -> None:
        self._adopted = content
        if not isinstance(content, str):
            self.problem, self.absent = ConfigError(content), not self.path.exists()
        elif not content.strip():  # what a full disk leaves of a saved file
            cause = 'the file is empty. To run with no rules, write "rules: []".'
            self.problem, self.absent = ConfigError([Problem(str(self.path), None, cause)]), True
        else:
            try:
                self.config = self._parse(content)
                self.text, self.problem, self.absent = content, None, False
            except ConfigError as error:
                self.problem, self.absent = error, False
