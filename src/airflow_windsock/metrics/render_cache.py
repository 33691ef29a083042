"""Each DAG's passages, kept from one scrape to the next."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from airflow_windsock.metrics.exposition import Family, Passage, Section


class Chapter(NamedTuple):
    labels: str  # those that all of the DAG's series have
    passages: Sequence[Passage]  # one for each family


# Gives the chapters of the DAGs named, or with None of all. A DAG that it leaves out has no series.
Writer = Callable[[Collection[str] | None], Mapping[str, Chapter]]


class Shelf:
    def __init__(self, families: Sequence[Family]) -> None:
        self.chapters: dict[str, Chapter] = {}
        self._families = families
        self._revisions: Mapping[str, str] | None = None

    def update(self, revisions: Mapping[str, str] | None, write: Writer) -> None:
        """Writes again the DAGs whose revision has changed, or all where there are no revisions to go by.

        The revisions must be read first: what is committed between the two is then only written twice.
        """
        before = self._revisions
        if revisions is None or before is None or before.keys() - revisions.keys():
            self.chapters = dict(sorted(write(None).items()))
        elif changed := {dag_id for dag_id, each in revisions.items() if each != before.get(dag_id)}:
            kept = {dag_id: each for dag_id, each in self.chapters.items() if dag_id not in changed}
            self.chapters = dict(sorted({**kept, **write(changed)}.items()))
        self._revisions = revisions

    def sections(self) -> list[Section]:
        chapters = self.chapters.values()
        return [
            (family, [chapter.passages[place] for chapter in chapters])
            for place, family in enumerate(self._families)
        ]
