"""A real Prometheus on loopback, run from the installed program, and what Windsock ships for it."""

import json
from pathlib import Path

import httpx
import yaml

from tests.support.processes import ProcessTree, free_port, program

MONITORING = Path(__file__).parents[2] / "monitoring"
RULES, DASHBOARD = MONITORING / "prometheus-rules.yaml", MONITORING / "grafana-dashboard.json"

_VARIABLES = {"$job": "windsock", "$dag": ".*", "$__range": "1h", "$__interval": "5m"}


def dashboard_queries():
    """By the panel's title and the query's letter, filled in as Grafana would."""
    queries = {}
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel.get("targets", ()):
            query = target["expr"]
            for name, value in _VARIABLES.items():
                query = query.replace(name, value)
            queries[f"{panel['title']} {target['refId']}"] = query
    return queries


class Prometheus:
    """`config` is prometheus.yml as a mapping."""

    def __init__(self, folder, config):
        self._folder, port = folder, free_port()
        self._api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=30, trust_env=False)
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._command = [
            program("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]

    def __enter__(self):
        self._server = ProcessTree(self._command, self._folder / "prometheus.log")
        try:
            self._server.wait_until(self._is_ready, "Prometheus to start")
        except BaseException:
            self._server.kill()
            raise
        return self

    def __exit__(self, *_):
        self._server.kill()
        self._api.close()

    def get(self, path, **parameters):
        answer = self._api.get(path, params=parameters)
        assert answer.is_success, f"{parameters}: {answer.text}"
        return answer.json()["data"]

    def values(self, query):
        """The value of each series that the query gives now."""
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]

    def _is_ready(self):
        try:
            return self._api.get("query", params={"query": "1"}).is_success
        except httpx.TransportError:
            return False
