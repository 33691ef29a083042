"""Lists the DAGs that exist. Airflow's own flag is not enough: it deactivates some that nobody removed."""

from datetime import datetime, timedelta

from airflow_windsock.host.db import catalog
from airflow_windsock.host.db.catalog import Listing
from airflow_windsock.host.db.graphs import Graphs
from airflow_windsock.host.db.metadata import Metadata, Reading
from airflow_windsock.model.dags import Dag

# Shorter than the ten minutes after which Airflow 2 deactivates whatever nobody parses.
PARSING_STOPPED = timedelta(minutes=5)


class DagList:
    def __init__(self, graphs: Graphs | None = None) -> None:
        self._graphs = graphs or Graphs()
        self._unparsed: set[str] = set()
        self._stopped_at: datetime | None = None

    def read(self, metadata: Metadata, now: datetime) -> list[Dag]:
        with metadata.read() as reading:
            return self.dags(reading, catalog.listings(reading), now)

    def dags(self, reading: Reading, listings: list[Listing], now: datetime) -> list[Dag]:
        unparsed = self._awaiting_the_processor(listings, now)
        ids = {dag.dag_id for dag in listings if dag.active or dag.broken or dag.dag_id in unparsed}
        tasks = {dag_id: graph.tasks for dag_id, graph in self._graphs.latest(reading, ids).items()}
        dags = catalog.by_id(reading, ids, tasks)
        return [dags[dag_id] for dag_id in sorted(dags)]

    def _awaiting_the_processor(self, listings: list[Listing], now: datetime) -> set[str]:
        """Return the DAGs that existed when parsing stopped, until it has had time to reach them again."""
        parsed = {dag.dag_id: dag.parsed_at for dag in listings if dag.parsed_at}
        latest = max(parsed.values(), default=now)
        if now - latest > PARSING_STOPPED:
            self._unparsed = {dag_id for dag_id, at in parsed.items() if latest - at < PARSING_STOPPED}
            self._stopped_at = now
        elif self._stopped_at and now - self._stopped_at > PARSING_STOPPED:
            self._unparsed = set()
        return self._unparsed
