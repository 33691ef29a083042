"""Measures how fast Airflow runs empty tasks, with Windsock and without."""

from math import sqrt
from statistics import mean, median, variance
from typing import NamedTuple

import psutil

from benchmarks.hosted.deployment import ENGINE, SUPERVISOR, cpu_seconds
from benchmarks.table import TableRow, duration, figure

TASKS_IN_A_ROUND = 200
# In this order a steady drift of the machine favours neither side.
WITH_WINDSOCK = (True, False, False, True, True, False, False, True)
HOOKS = ("starting", "running", "success", "stopping")


class Round(NamedTuple):
    tasks_a_minute: float
    engines_share: float  # of all the CPU time that the machine spent
    laps: list[dict[str, float]]


def measure(bench, airflow):
    rounds = {True: [], False: []}
    for with_windsock in WITH_WINDSOCK[: 4 if bench.scale < 1 else None]:
        if with_windsock != airflow.has_windsock:
            airflow.restart(with_windsock=with_windsock)
        rounds[with_windsock].append(_round(airflow))

    ours, bare = ([laps for each in rounds[side] for laps in each.laps] for side in (True, False))
    # With more tasks than cores, a clock on the wall would time the wait for a core.
    hooks = median(sum(laps[f"{hook}_cpu"] for hook in HOOKS) for laps in ours)
    measured = f"{duration(hooks)} of CPU time"
    yield TableRow("added to a task that succeeds, by hooks, median", measured, "0.2 ms", hooks <= 0.0002)
    loading = median(laps["loading_cpu"] for laps in ours) - median(laps["loading_cpu"] for laps in bare)
    what = "Airflow registering the plugin in each task, where the worker has imported it"
    yield TableRow(what, f"{duration(loading)} of CPU time")
    yield _comparison(rounds[True], rounds[False])


def _round(airflow):
    engines = airflow.processes(ENGINE) + airflow.processes(SUPERVISOR)
    cpu, busy = cpu_seconds(*engines), _busy_seconds()
    run_id = airflow.run_through("succeeds")
    share = (cpu_seconds(*engines) - cpu) / (_busy_seconds() - busy)
    [(tasks, span)] = airflow.sql(
        "SELECT count(*), max(end_date) - min(queued_dttm) FROM task_instance"
        " WHERE dag_id = 'succeeds' AND run_id = :run_id",
        run_id=run_id,
    )
    return Round(60 * tasks / span.total_seconds(), share, airflow.take_laps("tasks"))


def _busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def _comparison(with_windsock, without):
    ours, bare = ([each.tasks_a_minute for each in side] for side in (with_windsock, without))
    change = mean(ours) / mean(bare) - 1
    # Two standard errors of the difference between the means.
    noise = 2 * sqrt(variance(ours) / len(ours) + variance(bare) / len(bare)) / mean(bare)
    share = mean(each.engines_share for each in with_windsock)
    return TableRow(
        "Airflow's tasks a minute, with Windsock against without",
        f"{figure(mean(ours))} against {figure(mean(bare))}: {change:+.1%}, in noise of ±{noise:.1%}."
        f" The engines took {share:.1%} of the CPU time",
        "within 2%, or the noise",
        change >= -max(0.02, noise),
    )
