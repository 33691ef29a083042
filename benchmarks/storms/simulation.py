"""An engine in a process of its own, which plays storms by a simulated clock and prints what they cost."""

import gc
import json
import os
import sys
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from time import process_time

from airflow_windsock.base import gc_tuning
from airflow_windsock.base.clock import wall_clock
from airflow_windsock.config import parse
from airflow_windsock.engine import process
from airflow_windsock.host import settings
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.notifiers.registry import channel_types
from airflow_windsock.store import key_values
from airflow_windsock.store.database import Store
from airflow_windsock.store.leases import LeaderElector
from benchmarks.storms import outage
from benchmarks.storms.deployment import Tables, config, take_peak_memory
from benchmarks.storms.growing import STORMS

MOST_PASSES = 1000


class Simulation:
    """An engine and Airflow's tables. It fills the outbox, and sends nothing before `send_to`."""

    def __init__(self, url, scale):
        self.now = wall_clock() - timedelta(days=2)  # an engine reads nothing that is ahead of the server
        self.seconds = 0
        self.tables, self.store = Tables(url), Store(url)
        self._scale, self._metadata = scale, Metadata(url)
        self._lease = LeaderElector(self.store).try_acquire()
        self.send_to({"console": None})
        self._engine.delivery_worker.stop()
        self.tick()
        self.wait(seconds=1)

    def scaled(self, full_size):
        return max(1, round(full_size * self._scale))

    def send_to(self, channels):
        types = {name: channel.settings_type for name, channel in channel_types().items()}
        self._config = parse(json.dumps(config(channels)), "windsock.yaml", types, {})
        facts = process.FactsCache(self._metadata)
        reconciler = partial(process.Reconciler, self._metadata, graphs=facts.graphs)
        self._engine = process.Engine(self._lease, reconciler, settings, lambda: self.now, self.now, facts)

    def wait(self, **span):
        self.now += timedelta(**span)
        return self.now

    def tick(self, **span):
        self.wait(**span or {"seconds": 1})
        self._engine.tick(self._config)
        self._engine.delivery_worker.wait(60)
        assert not any(faults := [step.fault for step in self._engine.steps]), faults

    def tick_until(self, is_done):
        for _ in range(MOST_PASSES):
            self.tick()
            if is_done():
                return
        raise AssertionError(f"not done after {MOST_PASSES} passes")

    def catch_up(self):
        """Runs passes until all that has been written is counted."""
        written_at = self.now
        self.wait(seconds=3)  # for which a failure waits for its snapshot
        self.tick_until(lambda: self._is_read_until(written_at))

    @contextmanager
    def measured(self):
        began = process_time()
        yield
        self.seconds += process_time() - began

    def close(self):
        for each in (self.tables, self.store, self._metadata):
            each.close()

    def _is_read_until(self, time):
        with self.store.reading() as db:
            return key_values.ENGINE_STATUS.get(db).known_until > time


def play(name, size, scale, url):
    gc.collect()  # the engine of the storm before
    take_peak_memory(os.getpid())
    with closing(Simulation(url, scale)) as world:
        found = outage.play(world, size) if name == "outage" else STORMS[name].play(world, size)
    return {"seconds": world.seconds, "memory": take_peak_memory(os.getpid()), **(found or {})}


def main():
    Metadata.of_airflow().close()  # which imports as much of Airflow as an engine does
    gc_tuning.collect_seldom()
    print(json.dumps([play(*run) for run in json.loads(sys.argv[1])]))


if __name__ == "__main__":
    main()
