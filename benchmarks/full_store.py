"""Builds the store that Windsock would have after running through the fleet's whole history."""

from contextlib import contextmanager
from datetime import timedelta

from fastapi import FastAPI
from fastapi.testclient import TestClient

from airflow_windsock.engine.conditions.live_facts import FactsCache
from airflow_windsock.engine.metrics.gauges import Gauges
from airflow_windsock.engine.steps import fault_of
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.installation import Installation
from airflow_windsock.model.access import Access
from airflow_windsock.store import state_counts
from airflow_windsock.store.leases import LeaderElector
from airflow_windsock.web.app import create_app
from benchmarks import live, rules
from tests.support.airflow import METRICS_TOKEN


def database(bench, days):
    """Its store has the events of those days, with the alerts and messages of the hundred rules."""

    def build():
        url = bench.fleet_database(days)
        live.live_through(bench, url, days)
        return url

    return bench.database(f"lived_{days}_days", build)


def config(url, **metrics):
    return rules.text(store={"url": url}, metrics={"token": METRICS_TOKEN, **metrics})


def installation(bench, url, **metrics):
    file = bench.folder() / "windsock.yaml"
    file.write_text(config(url, **metrics))
    return Installation(file)


@contextmanager
def api_server(bench, url, **options):
    """Airflow's own, with no engine beside it, so that the store stands still."""
    with bench.airflow(url, config=config(url), settings={"windsock.engine": False}, **options) as airflow:
        airflow.start("api-server")
        yield airflow


def client(bench, url, readable=None):
    """Of the app alone, in this process, for a user who may read and edit those DAGs, or all."""

    async def identify(request):
        return Access("user", readable, readable)

    server = FastAPI()
    server.mount("/windsock", create_app(installation(bench, url), lambda: bench.fleet.now, identify))
    return TestClient(server)


def take_gauges(bench, url):
    """Does what an engine does for the metrics, until it has counted the rows of every DAG."""
    installed, metadata = installation(bench, url, airflow_exporter=True), Metadata(url)
    lease = LeaderElector(installed.store()).try_acquire()
    gauges, now = Gauges(lease, FactsCache(metadata)), bench.fleet.now

    def counted():
        with lease.store.reading() as db:
            return len(state_counts.revisions(db))

    while counted() < bench.fleet.size:
        now += timedelta(seconds=1)
        gauges.update(installed.config().metrics, now)
        assert fault_of(gauges.steps) is None, fault_of(gauges.steps)
    lease.release()
    metadata.close()
