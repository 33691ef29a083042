"""What the engine's regular reads cost Airflow's database."""

from datetime import timedelta

from airflow_windsock.host.metadata import Metadata
from airflow_windsock.listeners.reconciler import Reconciler
from benchmarks.table import Row, duration
from benchmarks.timing import medians


def measure(bench):
    now, metadata = bench.fleet.now, Metadata(bench.fleet_database())
    reconciler, since = Reconciler(metadata, set, lambda: "http://airflow.test"), now - timedelta(hours=1)
    position = reconciler.scan(None, [], since, now).position
    [idle] = medians(lambda: reconciler.scan(position, [], since, now), rounds=50)
    yield Row("an idle reconciler pass", duration(idle))
