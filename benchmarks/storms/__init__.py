"""Measures the worst hour: a page behind a backlog, a receiver's return, and how each storm's cost grows.

Every storm is written into Airflow's tables on PostgreSQL, and read by the real reconciler. For each of
its storms, `paging` starts `windsock run`, and times 20 critical alerts from their commit to their receipt.
The others share one engine process with a simulated clock, each on a new database at a tenth of its size
and at its full size. The CPU time is that process's, without PostgreSQL's. The memory is its resident peak
during the storm, with whatever earlier storms have left. They are played in three rounds, each in a new
process: the time is the median, and the memory the highest.
"""

import json
import sys
from statistics import median

from benchmarks.storms import paging
from benchmarks.storms.deployment import config, database, memory_row
from benchmarks.storms.growing import STORMS
from benchmarks.table import TableRow, duration
from tests.support.processes import run

MOST_GROWTH = 12
ROUNDS = 3  # one timing can be off by half, which is more than the target leaves
ALERTS_IN_AN_OUTAGE = 720


def measure(bench):
    peaks = {}
    yield from paging.measure(bench, peaks)

    sizes = {name: bench.scaled(storm.size / 10) for name, storm in STORMS.items()}
    plan = [(name, times * size) for name, size in sizes.items() for times in (1, 10)]
    plan.append(day := ("outage", bench.scaled(ALERTS_IN_AN_OUTAGE)))
    rounds = [dict(zip(plan, simulate(bench, plan), strict=True)) for _ in range(ROUNDS)]
    seconds = {play: median(costs[play]["seconds"] for costs in rounds) for play in plan}
    memory = {play: max(costs[play]["memory"] for costs in rounds) for play in plan}
    for name, size in sizes.items():
        tenth, whole = seconds[name, size], seconds[name, 10 * size]
        what, ratio = f"{10 * size:,} {STORMS[name].what}", whole / tenth
        measured = f"{duration(whole)}; {duration(tenth)} for a tenth: {ratio:.1f} times"
        yield TableRow(f"CPU time for {what}", measured, f"{MOST_GROWTH} times", ratio <= MOST_GROWTH)
        peaks[what] = memory[name, 10 * size]

    titles = rounds[-1][day]["titles"]
    summaries = sum(title.startswith("Delayed summary") for title in titles)
    yield TableRow(
        f"posts when Slack returns after a day, in which {day[1]:,} alerts came and went and one stayed",
        f"{len(titles)}: " + ", then ".join(f"“{title.partition(':')[0]}”" for title in titles[:3]),
        "the open one first, and one summary",
        len(titles) == 2 and titles[0].startswith("core") and summaries == 1,
    )
    peaks["an outage of a day"] = memory[day]
    yield memory_row(peaks)


def simulate(bench, plan):
    """Plays each (name, size) on a new database, and returns what each cost."""
    runs = [(name, size, bench.scale, database(bench)) for name, size in plan]
    with bench.airflow(runs[0][-1], config=config({"console": None})) as airflow:
        command = [sys.executable, "-m", "benchmarks.storms.simulation", json.dumps(runs)]
        return json.loads(run(command, env=airflow.environment(), timeout=900).splitlines()[-1])
