"""An engine in a process of its own, which is handed the fleet's events in the reconciler's place."""

import json
from argparse import ArgumentParser
from datetime import datetime

import psutil
import sqlalchemy as sa

from airflow_windsock.base import gc_tuning
from airflow_windsock.base.batches import batches
from airflow_windsock.engine import process
from airflow_windsock.host import settings
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.installation import Installation
from airflow_windsock.reconciler.dag_list import DagList
from airflow_windsock.reconciler.scanning import Scan
from airflow_windsock.store import key_values, tables
from airflow_windsock.store.leases import LeaderElector
from benchmarks import mixes, outcomes
from benchmarks.fleet import Fleet
from benchmarks.timing import seconds

EVENTS_IN_A_PASS = 10_000


class Feed:
    """Its clock stands at the last event that it has been given."""

    def __init__(self, fleet):
        self.events, self.now = [], fleet.began_at
        # Kept, because an engine keeps what its reconciler has read of the DAGs.
        self._metadata, self._dag_list = Metadata.of_airflow(), DagList()
        self._dags = self._dag_list.read(self._metadata, fleet.now)

    def give(self, events):
        self.events, self.now = events, events[-1].at

    def scan(self, position, snapshots, since, now):
        events, self.events = self.events, []
        return Scan(events, dict.fromkeys(["read_until", "swept_until"], now.isoformat()), now, pending=True)

    def dags(self, now):
        return self._dags


def work_through(fleet, events):
    installation, feed, mix = Installation.locate(), Feed(fleet), mixes.Mix()
    config, lease = installation.config(), LeaderElector(installation.store()).try_acquire()
    engine = process.Engine(lease, lambda known: feed, settings, lambda: feed.now, fleet.began_at)
    engine.delivery_worker.stop()  # a channel sets its own pace, and Alertmanager notifies nobody either
    gc_tuning.collect_seldom()
    took, memory = 0, []
    for batch in batches(mix.of(events), EVENTS_IN_A_PASS):
        feed.give(batch)
        took += seconds(lambda: engine.tick(config))
        memory.append(psutil.Process().memory_info().rss)
        with lease.writing() as db:
            _mark_sent(db)
    with lease.writing() as db:
        assert key_values.PROGRESS.get(db).seq == mix["events"], "the engine has not counted every event"
        assert db.scalar(sa.select(sa.func.count()).select_from(tables.outbox))
    lease.release()
    return {"mix": mix, "seconds": took, "memory": memory}


def _mark_sent(db):
    pending = tables.outbox.update().where(tables.outbox.c.status == "pending")
    db.execute(pending.values(status="sent", attempts=1, finished_at=tables.outbox.c.due_at, receipt="{}"))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dags", type=int)
    parser.add_argument("now", type=datetime.fromisoformat)
    parser.add_argument("--days", type=int, help="the fleet's last days")
    parser.add_argument("--storm", type=int, metavar="EVENTS", help="a storm in their place")
    arguments = parser.parse_args()
    fleet = Fleet(arguments.dags, arguments.now)
    events = (
        mixes.storm(fleet, arguments.storm) if arguments.storm else outcomes.events(fleet, arguments.days)
    )
    print(json.dumps(work_through(fleet, events)))


if __name__ == "__main__":
    main()
