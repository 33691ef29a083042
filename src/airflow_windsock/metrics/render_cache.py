"""Keeps each DAG's rendered series from one scrape to the next."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from airflow_windsock.metrics.exposition import Family, PageSection


class DagSeries(NamedTuple):
    labels: str  # those that all of the DAG's series have
    chunks: Sequence[bytes]  # one for each family


# Renders the named DAGs, or all for None. A DAG that it leaves out has no series.
Writer = Callable[[Collection[str] | None], Mapping[str, DagSeries]]


class RenderCache:
    """The rendered series of some metric families, by DAG, with the revisions that they reflect."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.series_by_dag: dict[str, DagSeries] = {}
        self._families = families
        self._revisions: Mapping[str, str] | None = None

    def update(self, revisions: Mapping[str, str], write: Writer) -> None:
        """Renders the DAGs whose revision has changed, or all of them at first and when a revision is gone.

        Read the revisions first: a change that is committed meanwhile is then rendered twice, and not missed.
        """
        before = self._revisions
        if before is None or before.keys() - revisions.keys():
            self.series_by_dag = dict(sorted(write(None).items()))
        elif changed := {dag_id for dag_id, each in revisions.items() if each != before.get(dag_id)}:
            kept = {dag_id: each for dag_id, each in self.series_by_dag.items() if dag_id not in changed}
            self.series_by_dag = dict(sorted({**kept, **write(changed)}.items()))
        self._revisions = revisions

    def sections(self) -> list[PageSection]:
        return [
            family.prewritten([each.chunks[index] for each in self.series_by_dag.values()])
            for index, family in enumerate(self._families)
        ]
