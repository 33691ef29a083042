"""What the plugin costs a task whose worker has not imported it yet, as in a Kubernetes pod."""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.table import TableRow, duration
from benchmarks.uninstalled import python_without_windsock
from tests.support.processes import run

TASKS = 41
_WORKER = Path(__file__).parent / "worker.py"


def measure(bench):
    with bench.airflow("sqlite:////dev/null") as airflow:  # loading a plugin opens no database
        options = {"env": airflow.environment(), "cwd": airflow.home}

    def load(python):
        tasks = json.loads(run([python, _WORKER, str(TASKS)], **options).splitlines()[-1])
        return {step: median(task[step] for task in tasks) for step in tasks[0]}

    ours, bare = load(sys.executable), load(python_without_windsock(bench.folder()))
    added = ours["plugin"] - bare["plugin"]
    yield TableRow(
        "importing the plugin, beyond what Airflow has loaded", duration(added), "20 ms", added <= 0.02
    )
    yield TableRow(
        "further imports by a task that fails, except under LocalExecutor", duration(ours["failure"])
    )
