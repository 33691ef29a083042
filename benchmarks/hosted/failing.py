"""Measures how long the hook delays a failing task, and how soon Slack is notified."""

import time
from math import ceil
from statistics import median

from benchmarks import rules
from benchmarks.hosted.deployment import PATIENCE
from benchmarks.table import TableRow, duration
from tests.support.slack import FakeSlack
from tests.support.waiting import wait_for

RAISED = 60
KILLED = 40
PER_RECEIVER = 6  # of each kind. Past 15 messages in five minutes, a receiver gets digests


class TimedSlack(FakeSlack):
    def __init__(self):
        super().__init__()
        self.received_at = {}  # by the text of the post

    def answer(self, request):
        now, known = time.time(), len(self.posts)
        response = super().answer(request)
        self.received_at.update((post.text, now) for post in self.posts[known:])
        return response

    def first_about(self, run_id):
        return next(((text, at) for text, at in list(self.received_at.items()) if run_id in text), None)


def config(bench, slack):
    """The fleet's hundred rules, and some under which each failure here opens an alert."""
    config = rules.config()
    for number in range(ceil(bench.scaled(RAISED) / PER_RECEIVER)):
        name, match = f"group-{number}", {"run_id": f"*-group-{number}-*"}
        config["receivers"][name] = {"slack": {"webhook_url": slack.webhook_url}}
        rule = {"when": "task_failed", "match": match, "per": ["dag_id", "run_id"], "notify": name}
        config["rules"].append({"name": name, **rule})
    return config


def measure(bench, airflow, slack):
    raised = _delays(airflow, slack, "raises", bench.scaled(RAISED), "KeyError: 'customer_id'")
    tasks, scheduler = airflow.take_laps("tasks"), airflow.take_laps("scheduler")
    killed = _delays(airflow, slack, "dies", bench.scaled(KILLED), "SIGKILL")

    yield _hook_row("a task that fails", tasks, "failed", 15)
    yield _hook_row("a scheduler hook", scheduler, "run_failed", 1)
    yield _delay_row("where a hook saw it", raised, 1)
    yield _delay_row("where none did", killed, 10)


def _delays(airflow, slack, dag_id, count, error):
    """From each task's `end_date`, which is taken just before Airflow records it."""
    run_ids = [f"{dag_id}-group-{number // PER_RECEIVER}-{number:04}" for number in range(count)]
    for run_id in run_ids:
        airflow.trigger(dag_id, run_id)
        airflow.wait_for_task(dag_id, run_id, "task", "failed")
    airflow.wait_for_run(dag_id, run_ids[-1])
    wait_for(lambda: all(map(slack.first_about, run_ids)), "a message about each failure", PATIENCE, 0.5)

    delays = []
    ends = airflow.sql("SELECT run_id, end_date FROM task_instance WHERE dag_id = :dag_id", dag_id=dag_id)
    for run_id, ended_at in ends:
        text, received_at = slack.first_about(run_id)
        assert error in text, f"a message lacks the error: {text}"
        delays.append(received_at - ended_at.timestamp())
    return sorted(delays)


def _hook_row(case, laps, hook, target_ms):
    kept, cpu = (median(each[name] for each in laps) for name in (hook, f"{hook}_cpu"))
    measured = f"{duration(kept)}, with {duration(cpu)} of CPU time; {duration(laps[0][hook])} after a start"
    return TableRow(f"added to {case}, median", measured, f"{target_ms} ms", kept * 1000 <= target_ms)


def _delay_row(case, delays, target):
    p95 = delays[ceil(len(delays) * 0.95) - 1]
    measured = (
        f"{duration(p95)}; median {duration(median(delays))}, worst of {len(delays)} {duration(delays[-1])}"
    )
    what = f"Airflow records a failure, to Slack's receipt, 95th percentile, {case}"
    return TableRow(what, measured, f"{target} s", p95 <= target)
