"""Times critical alerts while a huge run is read, and behind the warnings of one receiver and of many."""

import json
import re
import time
from contextlib import closing, contextmanager
from math import ceil
from typing import NamedTuple

import httpx

from airflow_windsock.base.clock import wall_clock
from benchmarks.storms.deployment import Tables, config, database, take_peak_memory
from benchmarks.table import TableRow, duration, figure
from tests.support.alertmanager import Alertmanager
from tests.support.http import Response, StandIn
from tests.support.waiting import wait_for
from tests.support.webhook import WebhookServer

ITEMS, WARNINGS, PAGES = 50_000, 5000, 20
RECEIVERS, WARNINGS_EACH = 600, 5
REPLY_SECONDS = 0.1
PAGE_EVERY = 0.5  # seconds
TARGET_SECONDS = 2
_DAGS_LISTED = "SELECT count(*) FROM windsock_dags"
_UNSENT = "SELECT count(*) FROM windsock_outbox WHERE status = 'pending'"
_ITEMS_STORED = "SELECT count(*) FROM windsock_events WHERE dag_id = 'huge' AND kind = 'task'"


class SlowReceiver(StandIn):
    """Takes any number of requests at once, and REPLY_SECONDS over each."""

    def __init__(self):
        super().__init__()
        self._server.socket.listen(WARNINGS)
        self.received_at = {}  # by DAG

    def _serve(self, request):
        for dag_id in re.findall(rb'"dag_id": ?"(\w+)"', request.body):
            self.received_at.setdefault(dag_id.decode(), time.monotonic())
        time.sleep(REPLY_SECONDS)
        return Response(200)

    def wait_for_one(self, start):
        wait_for(lambda: any(each.startswith(start) for each in list(self.received_at)), start, 300)

    def time_pages(self, dag_ids, fail):
        """The 95th percentile of the time from `fail(dag_id)` to the receipt."""
        failed_at = {}
        for dag_id in dag_ids:
            failed_at[dag_id] = time.monotonic()
            fail(dag_id)
            time.sleep(PAGE_EVERY)
        wait_for(lambda: all(dag_id in self.received_at for dag_id in dag_ids), "the critical alerts", 300)
        times = sorted(self.received_at[dag_id] - at for dag_id, at in failed_at.items())
        return times[ceil(0.95 * len(times)) - 1]


class _Engine(NamedTuple):
    """A running `windsock run`, with what it reads and whom it notifies."""

    pid: int
    tables: Tables
    receiver: SlowReceiver

    def fail(self, *dag_ids):
        self.tables.run(dag_ids, "failed", wall_clock(), hooked=True)


def measure(bench, peaks):
    items = bench.scaled(ITEMS)
    warned = [f"etl_{number}" for number in range(bench.scaled(WARNINGS))]
    paged = [f"core_{number}" for number in range(bench.scaled(PAGES))]

    with _engine(bench, ["huge", *warned, *paged]) as engine:
        began, tables = time.monotonic(), engine.tables
        tables.run(["huge"], "failed", wall_clock(), items=items)
        engine.receiver.wait_for_one("huge")
        took = engine.receiver.time_pages(paged, engine.fail)
        unread = items - tables.value(_ITEMS_STORED)
        wait_for(lambda: tables.value(_ITEMS_STORED) == items, "every item", 600, interval=0.5)
        whole = duration(time.monotonic() - began)
        peaks[f"{items:,} items that fail in one run"] = take_peak_memory(engine.pid)
    yield _row(
        f"while {items:,} items of another DAG are read",
        took,
        f"{unread:,} were still unread after the last, and all took {whole}",
    )

    others, few = [f"team_{number}" for number in range(bench.scaled(RECEIVERS))], warned[:WARNINGS_EACH]
    with _engine(bench, [*few, *paged], others) as engine:
        began, tables = time.monotonic(), engine.tables
        engine.fail(*few)
        engine.receiver.wait_for_one("etl")
        took = engine.receiver.time_pages(paged, engine.fail)
        unsent = tables.value(_UNSENT)
        wait_for(lambda: not tables.value(_UNSENT), "every warning", 600, interval=0.5)
        whole = duration(time.monotonic() - began)
        peaks[f"warnings for {len(others):,} receivers"] = take_peak_memory(engine.pid)
    yield _row(
        f"while {len(others):,} other receivers are sent {len(few)} warnings each",
        took,
        f"{unsent:,} were still unsent after the last, and all took {whole}",
    )

    with _engine(bench, [*warned, *paged]) as engine:
        engine.fail(*warned)
        engine.receiver.wait_for_one("etl")
        took = engine.receiver.time_pages(paged, engine.fail)
        peaks[f"{len(warned):,} warnings for one receiver"] = take_peak_memory(engine.pid)
    peer = _of_alertmanager(bench, warned, paged)
    yield _row(
        f"behind {len(warned):,} warnings for a receiver that takes {duration(REPLY_SECONDS)} a reply",
        took,
        f"Alertmanager, which sends them all at once, {duration(peer)}: {figure(took / peer)} times",
    )


@contextmanager
def _engine(bench, dag_ids, other_receivers=()):
    """Gives an engine on a new database, once it has sent its first message."""
    url = database(bench)
    with SlowReceiver() as receiver, closing(Tables(url)) as tables:
        tables.add_dags(["core", *dag_ids], wall_clock())
        webhook = {"url": receiver.url, "secret": WebhookServer.secret}
        with bench.airflow(url, config=config({"webhook": webhook}, other_receivers)) as airflow:
            airflow.start("windsock")
            engine = _Engine(airflow.components["windsock"].head.pid, tables, receiver)
            wait_for(lambda: tables.value(_DAGS_LISTED), "the engine's first pass", 120)
            engine.fail("core")
            receiver.wait_for_one("core")
            yield engine


def _of_alertmanager(bench, warned, paged):
    with SlowReceiver() as receiver:
        route = {"receiver": "team", "group_by": ["dag_id"], "group_wait": "0s"}
        settings = {
            "route": route,
            "receivers": [{"name": "team", "webhook_configs": [{"url": receiver.url}]}],
        }
        with Alertmanager(bench.folder(), json.dumps(settings)) as peer, httpx.Client(timeout=60) as client:

            def fail(*dag_ids, severity="critical"):
                labels = ({"alertname": "failed", "dag_id": each, "severity": severity} for each in dag_ids)
                alerts = [{"labels": each} for each in labels]
                client.post(f"{peer.url}/api/v2/alerts", json=alerts).raise_for_status()

            fail(*warned, severity="warning")
            receiver.wait_for_one("etl")
            return receiver.time_pages(paged, fail)


def _row(when, took, remark):
    return TableRow(
        f"a critical alert to its receiver, 95th percentile, {when}",
        f"{duration(took)}; {remark}",
        duration(TARGET_SECONDS),
        took <= TARGET_SECONDS,
    )
