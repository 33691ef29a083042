"""A plugin for test_harm.py. It times what a failing task waits for, and plants a bug in Windsock's hooks."""

import os
import time
from pathlib import Path

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

from airflow_windsock.listeners import sender


def stamp(context):
    with Path(os.environ["AIRFLOW_HOME"], f"{context['ti'].run_id}.{context['ti'].task_id}").open(
        "a"
    ) as file:
        print(time.monotonic(), file=file)


class Listener:
    @hookimpl(wrapper=True)
    def on_task_instance_failed(self, task_instance):
        stamp({"ti": task_instance})
        results = yield
        stamp({"ti": task_instance})
        return results


def buggy(snapshot, *, wait, hand_over=sender.send_snapshot):
    if snapshot.run_id == "bug":
        raise RuntimeError(f"planted bug for a {snapshot.kind}")
    hand_over(snapshot, wait=wait)


sender.send_snapshot = buggy


class Stopwatch(AirflowPlugin):
    name = "stopwatch"
    listeners = (Listener(),)
