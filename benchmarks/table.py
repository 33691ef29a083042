"""The benchmarks' result rows, and their Markdown table."""

import os
import platform
from importlib.metadata import version
from math import floor, log10
from typing import NamedTuple

import psutil


class TableRow(NamedTuple):
    what: str
    measured: str  # with the peer's figure and the ratio, where there is a peer
    target: str = ""
    met: bool | None = None  # None where there is no target


def figure(number):
    """To three significant digits, or fewer where the rest would be noise: 0.042, 17.3, 32,100."""
    if not number:
        return "0"
    places = 2 - floor(log10(abs(number))) - (abs(number) < 1)
    return f"{round(number, places):,.{max(places, 0)}f}"


def duration(seconds):
    return f"{figure(seconds * 1000)} ms" if abs(seconds) < 1 else f"{figure(seconds)} s"


def table(rows):
    words = {True: "yes", False: "**no**", None: ""}
    lines = [("what", "measured", "target", "met"), ("---",) * 4]
    lines += [(row.what, row.measured, row.target, words[row.met]) for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def conditions(bench):
    """The machine and the versions, with the load that was on it before the first benchmark."""
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} {platform.machine()} cores and {memory:.0f} GiB, under a load of"
        f" {os.getloadavg()[0]:.1f} at the start. {platform.system()}, Python {platform.python_version()},"
        f" Airflow {version('apache-airflow')}, PostgreSQL {bench.databases.version}."
        f" {len(bench.fleet.dags):,} DAGs (scale {bench.scale:g})."
    )
