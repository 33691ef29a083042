"""The page that Prometheus scrapes."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from airflow_windsock.config import Config
from airflow_windsock.metrics import health, outcomes, state
from airflow_windsock.store.database import Store

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(store: Store, config: Config, now: datetime) -> bytes:
    with store.reading() as db:
        families = [*outcomes.families(db), *state.families(db, now), *health.families(db, config, now)]
        return generate_latest(_Families(families))
