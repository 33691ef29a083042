"""A plugin that times the other plugins, from inside Airflow's tasks and scheduler."""

import json
import os
from pathlib import Path
from time import perf_counter, process_time

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

around = hookimpl(wrapper=True, tryfirst=True)
laps = {}


def timed(name):
    began, cpu = perf_counter(), process_time()
    results = yield
    laps[name] = perf_counter() - began
    laps[f"{name}_cpu"] = process_time() - cpu
    return results


def record(kind):
    with Path(os.environ["AIRFLOW_HOME"], f"{kind}.jsonl").open("a") as file:
        file.write(json.dumps(laps) + "\n")


class Listener:
    @around
    def on_starting(self):
        # This is a task's first hook, called as soon as the plugins are loaded.
        laps["loading_cpu"] = process_time() - Stopwatch.loaded_at
        return (yield from timed("starting"))

    @around
    def on_task_instance_running(self):
        return (yield from timed("running"))

    @around
    def on_task_instance_success(self):
        return (yield from timed("success"))

    @around
    def on_task_instance_failed(self):
        return (yield from timed("failed"))

    @around
    def before_stopping(self):
        results = yield from timed("stopping")
        record("tasks")
        return results

    @around
    def on_dag_run_failed(self):
        results = yield from timed("run_failed")
        record("scheduler")
        return results


class Stopwatch(AirflowPlugin):
    name = "stopwatch"
    listeners = (Listener(),)

    @classmethod
    def on_load(cls, *args, **kwargs):
        """Airflow calls this for the plugins folder, and then turns to installed packages."""
        cls.loaded_at = process_time()
