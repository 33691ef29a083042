"""`windsock import-history` and `windsock backtest`, over a tenth of the history and over all of it."""

import json
import re
from datetime import timedelta

from benchmarks import commands, rules
from benchmarks.commands import megabytes
from benchmarks.fleet import DAYS
from benchmarks.table import TableRow, duration

TARGET_SECONDS = 60
FLAT = 1.25  # how much more memory ten times the history may take


def measure(bench):
    yield from _rows(bench, "`import-history`", _import)
    yield from _rows(bench, "`backtest`", _backtest)


def _rows(bench, what, command):
    runs = []
    for days in (DAYS // 10, DAYS):
        with bench.airflow(bench.fleet_database(), config=rules.text()) as airflow:
            since = bench.fleet.now - timedelta(days=days)
            runs.append(command(airflow.environment(), since.isoformat(), bench.fleet.now.isoformat()))
    (tenth, _), (whole, events) = runs
    in_time, flat = whole.seconds <= TARGET_SECONDS * bench.scale, whole.memory <= FLAT * tenth.memory
    yield TableRow(f"{what} of {events:,} outcomes", duration(whole.seconds), f"{TARGET_SECONDS} s", in_time)
    memory = f"{megabytes(whole.memory)}; {megabytes(tenth.memory)} for a tenth of them"
    yield TableRow("its peak memory", memory, "flat", flat)


def _import(env, since, until):
    ran = commands.windsock("import-history", "--since", since, "--json", env=env)
    return ran, json.loads(ran.output)["imported"]


def _backtest(env, since, until):
    ran = commands.windsock("backtest", "--since", since, "--until", until, env=env)
    return ran, int(re.search(r"([\d,]+) outcomes", ran.output)[1].replace(",", ""))
