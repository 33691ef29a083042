"""Holds the values of the form for a new silence, as they were typed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from starlette.datastructures import QueryParams

from airflow_windsock.alerts.matching import AlertLabel
from airflow_windsock.services.operations import duration_field
from airflow_windsock.views.silences import SilenceView, add_silence
from airflow_windsock.views.viewer import Viewer

LABELS: tuple[AlertLabel, ...] = get_args(AlertLabel)


@dataclass(frozen=True)
class SilenceForm:
    match: dict[str, list[str]]
    duration: str = "2h"
    comment: str = ""
    until_success: bool = False

    @classmethod
    def from_link(cls, query: QueryParams) -> "SilenceForm":
        return cls(_gather((label, glob) for label, glob in query.multi_items() if label in LABELS))

    @classmethod
    def from_form(cls, form: QueryParams) -> "SilenceForm":
        match = _gather(zip(form.getlist("label"), form.getlist("glob"), strict=False))
        return cls(match, form.get("for", ""), form.get("comment", ""), "until_success" in form)

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The (label, glob) rows to show, followed by some empty ones."""
        typed = [(label, glob) for label, globs in self.match.items() for glob in globs]
        spare = [(label, "") for label in ("dag_id", "task_id", "error") if label not in self.match]
        return typed + (spare or [("dag_id", "")])

    def submit(self, viewer: Viewer) -> SilenceView:
        ends_at = (
            viewer.now + duration_field("The duration", self.duration) if self.duration.strip() else None
        )
        return add_silence(
            viewer, self.match, self.comment, ends_at=ends_at, until_success=self.until_success
        )


def _gather(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    match: dict[str, list[str]] = {}
    for label, glob in pairs:
        if glob.strip():
            match.setdefault(label, []).append(glob.strip())
    return match
