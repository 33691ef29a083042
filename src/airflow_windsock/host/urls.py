"""Builds the addresses of Airflow's own pages, and of Windsock's pages within them."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote, urlencode

from airflow_windsock.host import settings, version
from airflow_windsock.model.loops import Iteration

PREFIX = "/windsock"


@dataclass(frozen=True)
class Pages:
    base_url: str
    is_airflow_3: bool

    @classmethod
    def current(cls, base_url: str | None = None) -> "Pages":
        """Return the pages of the installed Airflow, by default at its configured address."""
        return cls(settings.base_url() if base_url is None else base_url, version.is_airflow_3())

    def assets(self) -> str:
        return self.base_url + ("/assets" if self.is_airflow_3 else "/datasets")

    def dag(self, dag_id: str) -> str:
        return f"{self.base_url}/dags/{quote(dag_id, safe='')}"

    def run(self, dag_id: str, run_id: str, run_at: datetime) -> str:
        dag = self.dag(dag_id)
        if self.is_airflow_3:
            return f"{dag}/runs/{quote(run_id, safe='')}"
        # The grid shows only the runs up to its base date.
        return f"{dag}/grid?{urlencode({'dag_run_id': run_id, 'base_date': run_at.isoformat()})}"

    def log(
        self,
        dag_id: str,
        run_id: str,
        run_at: datetime,
        task_id: str,
        map_index: int,
        attempt: int,
        iteration: Iteration | None = None,
    ) -> str:
        run, task = self.run(dag_id, run_id, run_at), quote(task_id, safe="")
        if self.is_airflow_3:
            mapped = f"/mapped/{map_index}" if map_index >= 0 else ""
            region = iteration and {"region_id": iteration.region_id, "region_index": iteration.region_index}
            query = urlencode((region or {}) | ({"try_number": attempt} if attempt else {}))
            return f"{run}/tasks/{task}{mapped}" + (f"?{query}" if query else "")
        mapped = f"&map_index={map_index}" if map_index >= 0 else ""
        return f"{run}&task_id={task}{mapped}&tab=logs"

    def login(self, then: str) -> str:
        login = "/api/v2/auth/login" if self.is_airflow_3 else "/login/"
        return f"{self.base_url}{login}?{urlencode({'next': then})}"

    def overview(self) -> str:
        return f"{self.base_url}{PREFIX}/"

    def alert(self, alert_id: int | str) -> str:
        return f"{self.overview()}alerts/{quote(str(alert_id), safe='')}"

    def alerts_of(self, dag_id: str, task_id: str | None = None) -> str:
        dag = f"{self.overview()}dags/{quote(dag_id, safe='')}"
        return f"{dag}?{urlencode({'task_id': task_id})}" if task_id else dag
