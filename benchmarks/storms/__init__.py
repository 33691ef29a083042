"""Measures the worst hour: a page behind a backlog, a receiver's return, and how each storm's cost grows.

Every storm is written into Airflow's tables on PostgreSQL, and read by the real reconciler. For each of
its storms, `paging` starts `windsock run`, and times 20 critical alerts from their commit to their receipt.
The others share one engine process with a simulated clock, each on a new database at a tenth of its size
and at its full size. The CPU time is that process's, without PostgreSQL's. The memory is its resident peak
during the storm, with whatever earlier storms have left.
"""

import json
import sys

from benchmarks.storms import paging
from benchmarks.storms.deployment import config, database, memory_row
from benchmarks.storms.growing import STORMS
from benchmarks.table import TableRow, duration
from tests.support.processes import run

MOST_GROWTH = 12
ALERTS_IN_AN_OUTAGE = 720


def measure(bench):
    peaks = {}
    yield from paging.measure(bench, peaks)

    sizes = {name: bench.scaled(storm.size / 10) for name, storm in STORMS.items()}
    plan = [(name, times * size) for name, size in sizes.items() for times in (1, 10)]
    plan.append(("outage", bench.scaled(ALERTS_IN_AN_OUTAGE)))
    results = simulate(bench, plan)
    for (name, size), tenth, whole in zip(sizes.items(), results[0:-1:2], results[1::2], strict=True):
        what, ratio = f"{10 * size:,} {STORMS[name].what}", whole["seconds"] / tenth["seconds"]
        measured = (
            f"{duration(whole['seconds'])}; {duration(tenth['seconds'])} for a tenth: {ratio:.1f} times"
        )
        yield TableRow(f"CPU time for {what}", measured, f"{MOST_GROWTH} times", ratio <= MOST_GROWTH)
        peaks[what] = whole["memory"]

    outage = results[-1]
    titles = outage["titles"]
    summaries = sum(title.startswith("Delayed summary") for title in titles)
    yield TableRow(
        f"posts when Slack returns after a day, in which {plan[-1][1]:,} alerts came and went and one stayed",
        f"{len(titles)}: " + ", then ".join(f"“{title.partition(':')[0]}”" for title in titles[:3]),
        "the open one first, and one summary",
        len(titles) == 2 and titles[0].startswith("core") and summaries == 1,
    )
    peaks["an outage of a day"] = outage["memory"]
    yield memory_row(peaks)


def simulate(bench, plan):
    """Plays each (name, size) on a new database, and returns what each cost."""
    runs = [(name, size, bench.scale, database(bench)) for name, size in plan]
    with bench.airflow(runs[0][-1], config=config({"console": None})) as airflow:
        command = [sys.executable, "-m", "benchmarks.storms.simulation", json.dumps(runs)]
        return json.loads(run(command, env=airflow.environment(), timeout=900).splitlines()[-1])
