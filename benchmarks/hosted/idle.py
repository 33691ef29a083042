"""What Windsock's processes use while Airflow has nothing to do."""

import time

from benchmarks.hosted.deployment import ENGINE, SUPERVISOR, cpu_seconds
from benchmarks.table import TableRow, figure

SECONDS = 30
NEXT_TO_NOTHING = 0.005  # of a core


def measure(bench, airflow):
    active = airflow.active_engine()
    [standby] = set(airflow.processes(ENGINE)) - {active}
    processes = (active, standby, standby.parent())
    assert standby.parent() in airflow.processes(SUPERVISOR)

    seconds = max(SECONDS * min(bench.scale, 1), 5)
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    share = {each: (cpu_seconds(each) - cpu) / seconds for each, cpu in zip(processes, before, strict=True)}

    def use(process):
        return f"{share[process]:.2%} of a core, {figure(process.memory_info().rss / 1e6)} MB"

    yield TableRow(
        "a standby engine", use(standby), "next to no CPU: 0.5%", share[standby] <= NEXT_TO_NOTHING
    )
    yield TableRow("an engine's supervisor", use(standby.parent()))
    yield TableRow("the active engine, while Airflow is idle", use(active))
