"""Measures how fast Alertmanager accepts alerts. Windsock's rates are compared with that."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from statistics import median_low
from typing import NamedTuple

import httpx

from airflow_windsock.base.batches import batches
from benchmarks import outcomes
from benchmarks.table import TableRow, figure
from benchmarks.timing import seconds
from tests.support.alertmanager import Alertmanager
from tests.support.scrape import Scrape

ALERTS = 100_000
ALERTS_IN_A_POST = 1000
CONNECTIONS = 2  # so that it can use a second core, as PostgreSQL does for Windsock
ROUNDS = 3


class Intake(NamedTuple):
    rate: float  # alerts a second
    memory: float  # in bytes, once it holds them
    cores: float  # that it kept busy

    def row(self, what, rate, share=None):
        """Windsock's rate beside this one, of which it is to reach a `share`."""
        measured = f"{figure(rate)}: {figure(rate / self.rate)} times Alertmanager's"
        if share is None:
            return TableRow(what, measured)
        return TableRow(what, measured, f"{share:g} times", rate >= share * self.rate)

    def own_row(self):
        return TableRow(
            "alerts a second into Alertmanager's memory", f"{figure(self.rate)}, on {self.cores:.1f} cores"
        )


@cache
def of_alertmanager(bench):
    """The median rate of a few new servers. Each gets the fleet's first events, and notifies nobody."""
    alerts = [_alert(event) for event in islice(outcomes.events(bench.fleet), bench.scaled(ALERTS))]
    bodies = [json.dumps(batch).encode() for batch in batches(alerts, ALERTS_IN_A_POST)]
    return median_low(_take_in(bench.folder(), bodies, len(alerts)) for _ in range(ROUNDS))


def _take_in(folder, bodies, alerts):
    with Alertmanager(folder) as peer, httpx.Client(base_url=peer.url, timeout=60) as client:

        def post(body):
            headers = {"Content-Type": "application/json"}
            client.post("/api/v2/alerts", content=body, headers=headers).raise_for_status()

        with ThreadPoolExecutor(CONNECTIONS) as senders:
            took = seconds(lambda: list(senders.map(post, bodies)))
        metrics = Scrape(client.get("/metrics").text)
    assert metrics.total("alertmanager_alerts_received_total", status="firing") == alerts
    memory, cpu = map(metrics.total, ("process_resident_memory_bytes", "process_cpu_seconds_total"))
    return Intake(alerts / took, memory, cpu / took)


def _alert(event):
    labels = {"alertname": f"{event.kind}_{event.state}", "dag_id": event.dag_id, "run_id": event.run_id}
    labels |= {"task_id": event.task_id or "", "owner": event.owners[0]}
    return {"labels": labels, "annotations": {"error": event.error} if event.error else {}}
