"""A morning with every kind of work in flight, in two halves: before an upgrade, and after it.

`freeze_store` runs both halves with a release. It keeps the store as it was between them, and what was
delivered in the second. The tests run the second half on that store with today's code. So the inputs here
only ever gain new cases, while the Python names follow the source.
"""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

from airflow_windsock.alerts.conditions.facts import Asset, BrokenFile, Run, Schedule, Task
from airflow_windsock.alerts.conditions.failed_runs import FailedRuns
from airflow_windsock.alerts.dependencies.forecast import Forecaster
from airflow_windsock.alerts.dependencies.graph import DependencyGraph
from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.engine.conditions.evaluator import ConditionEvaluator
from airflow_windsock.ingest.check_results import CheckResult
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Context
from airflow_windsock.notifiers.registry import channel_types
from airflow_windsock.reconciler.scanning import Scan
from airflow_windsock.store import actions, silences, tables
from tests.support.rig import Rig
from tests.support.timeline import at, event, failed, minute_of, minutes, succeeded

CONFIG = """
receivers:
  team: {console: , report: {every: day, at: "09:05"}}
  ops: {console: }
  storm: {console: }
  boss: {console: }
  sleeper: {console: , active_hours: {from: "10:00", to: "18:00"}}
rules:
  - name: failures
    when: task_failed
    match: {dag_id: [etl, acked, quiet, hushed, flapping]}
    notify: team
    remind_every: 45m
    runbook: https://wiki.example.com/failures
    escalate: {after: 30m, notify: boss}
  - {name: storms, when: task_failed, match: {dag_id: "storm_*"}, notify: storm}
  - {name: nights, when: task_failed, match: {dag_id: "night_*"}, settle: 1m, notify: sleeper}
  - {name: twice, when: dag_failed, threshold: 2, within: 2h, notify: team}
  - {name: streak, when: task_failed, match: {dag_id: streak}, consecutive: 2, notify: team}
  - {name: rate, when: task_failed, match: {dag_id: rate}, rate: 50%, min_outcomes: 4, notify: team}
  - {name: missed, when: dag_missed, grace: 1m, match: {dag_id: missed}, notify: ops}
  - {name: late, when: dag_late, by: "09:30", timezone: Europe/Berlin, match: {dag_id: ledger}, notify: ops}
  - {name: late-task, when: task_late, after: 30m, match: {dag_id: ledger}, notify: ops}
  - {name: sla, when: task_late, after: sla, match: {dag_id: ledger}, per: [task_id, dag_id], notify: ops}
  - {name: slow, when: dag_slow, longer_than: 2.5x, notify: ops}
  - {name: slow-task, when: task_slow, longer_than: 20m, notify: ops}
  - {name: stuck, when: task_stuck, for: 1m, per: [pool], notify: ops}
  - {name: broken, when: import_error, for: 1m, notify: ops}
  - {name: paused, when: dag_auto_paused, notify: ops}
  - {name: stale, when: asset_stale, for: 1d, notify: ops}
  - {name: down, when: scheduler_down, for: 1m, severity: critical, notify: ops}
"""
UPGRADE = 8  # the minute between the halves

_STORM = [f"storm_{n}" for n in range(18)]
_OTHERS = ["etl", "acked", "quiet", "hushed", "flapping", "night_a", "night_b", "a", "streak", "rate"]
DAGS = {
    dag_id: Dag(dag_id, ("ada",), ("team:data",), ("load",), paused=dag_id == "paused")
    for dag_id in (*_STORM, *_OTHERS, "missed", "ledger", "paused")
}
_CONTEXT = Context(url="https://airflow.example.com/log", blocked=("publish",), emails=("ada@example.com",))
_ERROR = {"error": "KeyError: 'größe' 💥", "error_type": "KeyError", "fingerprint": "0123456789ab"}
_CHECK = {"check": "row count", "dag_id": "etl", "run_id": "r0", "run_at": at(0), "task_id": "load"}


def _failure(minute, dag_id, **labels):
    return failed(minute, dag_id=dag_id, run_key="17", duration=42.5, context=_CONTEXT, **_ERROR | labels)


OUTCOMES = [
    *(_failure(0, dag_id) for dag_id in ("etl", "acked", "flapping", "night_a", "night_b", "streak")),
    event("failed", 0, kind="dag", dag_id="a"),
    succeeded(0, dag_id="rate"),
    succeeded(1, dag_id="rate"),
    _failure(2, "rate"),
    _failure(2, "quiet"),
    _failure(2, "hushed"),
    succeeded(2, dag_id="night_b"),
    _failure(3, "etl"),
    succeeded(4, dag_id="flapping"),
    *(_failure(7, dag_id) for dag_id in _STORM),
    _failure(UPGRADE, "etl", task_id="clean", map_index=3, attempt=2),
    _failure(UPGRADE, "storm_0", task_id="clean"),
    event("failed", UPGRADE, kind="dag", dag_id="etl"),
    event("failed", UPGRADE, kind="dag", dag_id="etl", run=7),
    # After the upgrade
    event("failed", 10, kind="dag", dag_id="a"),
    _failure(10, "streak"),
    _failure(10, "rate"),
    succeeded(12, dag_id="quiet", kind="dag"),
    _failure(13, "quiet"),
    succeeded(20, dag_id="acked"),
    succeeded(70, dag_id="etl", kind="dag"),
]


class ScenarioOutcomes:
    """Stands in for the reconciler. It reports all outcomes again at each pass, so keys must match."""

    recorded = ()  # `Rig.tick` adds to it

    def scan(self, position, snapshots, since, now):
        return Scan([each for each in OUTCOMES if each.at <= now], position or {}, now, pending=True)

    def dags(self, now):
        return list(DAGS.values())


class FakeFacts:
    """Stands in for Airflow's state. Every kind of condition holds, and the late run succeeds at 40."""

    @contextmanager
    def read_facts(self, poll):
        self.now, self.polling_since = poll.uptime.polled_at, at(-60)
        run = Run(dag_id="ledger", run_id="r", run_at=at(-60), due_at=at(-60), started_at=at(-60))
        self._run = replace(run, state="running" if self.now < at(40) else "success")
        self._task = Task(run=self._run, task_id="load", state=self._run.state, since=at(-60), pool="p")
        waiting = replace(self._task, task_id="wait", state="queued", queue="q")
        is_open = self._run.state == "running"
        self.open_runs = [self._run] * is_open
        self.tasks_under_way, self.waiting_tasks = [self._task] * is_open, [waiting] * is_open
        self._tasks = [self._task, waiting]
        since = poll.first_seen.see("import_errors", {"dags/größe.py": self.now})
        self.broken_files = {file: BrokenFile(since=since[file], error="SyntaxError") for file in since}
        self.dags, self.resumed_at = DAGS, {"ledger": at(-600)}
        self.parsed_files, self.auto_paused = {}, {"paused": 3}
        self.assets = {"s3://orders": Asset(created_at=at(-9000), updated_at=at(-3000))}
        self.heartbeats = {"triggerer": at(-30)}
        self.first_seen, self.failed_runs = poll.first_seen, FailedRuns({}, [], lambda runs: [])
        self.dependencies = DependencyGraph({})
        yield self

    def ration_history(self):
        pass

    def latest_runs(self, dag_ids):
        return {}

    def forecaster(self, dag_ids):
        return Forecaster(self.dependencies, {}, self.now)

    def apart(self):
        return nullcontext()

    def described(self, beginnings):
        return list(beginnings)

    def schedules(self, dag_ids):
        return {"missed": Schedule(next_due_at=at(-30))} if "missed" in dag_ids else {}

    def slas(self, dag_id):
        return {"load": minutes(10)}

    def unfinished_tasks(self, runs):
        return [self._task] if self._run in runs else []

    def medians(self, subjects):
        return dict.fromkeys(subjects, minutes(5))

    def run_of(self, occurrence):
        return self._run if occurrence.dag_id == "ledger" else None

    def tasks_of(self, occurrence):
        return [task for task in self._tasks if task.task_id == occurrence.task_id]


class Morning(Rig):
    def __init__(self, store, config=CONFIG):
        super().__init__(store, config)
        self.airflow = ScenarioOutcomes()
        self.restart()
        self._evaluator = ConditionEvaluator(self.lease, FakeFacts())

    def step(self, minute):
        """One pass, and the deliveries that it makes."""
        delivered = []

        def send(_channel, delivery):
            delivered.append(delivery)
            return {"post": delivery.receipt.get("post", delivery.id)}

        with patch.object(channel_types()["console"], "send", send):
            self._evaluator.poll(self.config, at(minute))
            self.tick(minute)
        return delivered

    def before_the_upgrade(self):
        self.step(0)
        with self.store.writing() as db:
            silences.add(db, Matcher({"dag_id": ["hushed"]}), "ada", "known", at(1), at(50))
            silences.add(db, Matcher({"dag_id": ["quiet"]}), "bob", "größe", at(1), at(600), True)
            actions.request(db, "ack", self._alert("failures", "acked"), "ada", "on it", at(1))
            actions.request(db, "close", self._alert("stale"), "bob", "retired", at(1))
        self.hand_over(
            CheckResult(severity="warning", at=at(1), notify=("team",), message="0 rows", **_CHECK)
        )
        for minute in range(1, UPGRADE):
            self.step(minute)
        self.engine.delivery_worker.stop()  # what the last pass decides stays unsent
        self.step(UPGRADE)
        with self.store.writing() as db:
            actions.request(db, "ack", self._alert("slow"), "bob", "not yet applied", at(UPGRADE))
        self.hand_over(CheckResult(severity=None, at=at(UPGRADE), **_CHECK))
        callback = {"task_id": "clean", "map_index": 3, "attempt": 2, "notify": ("ops",)}
        self.hand_over(Snapshot(kind="task", dag_id="etl", run_id=f"r{UPGRADE}", at=at(UPGRADE), **callback))

    def after_the_upgrade(self):
        """A line for each delivery."""
        minutes_ = [*range(UPGRADE + 1, 15), 20, 30, 40, 50, 60, 70, 80]
        known = {delivery_id for row in self.rows(tables.outbox) if (delivery_id := row.receipt)}
        return [
            line for minute in minutes_ for line in sorted(_line(minute, d, known) for d in self.step(minute))
        ]

    def _alert(self, rule, label=""):
        return next(row.id for row in self.rows(tables.alerts) if row.rule == rule and label in row.labels)


def _line(minute, delivery, stored_receipts):
    message = delivery.message
    if message.kind == "report":
        about = f"{message.failures} failures, {message.open_count} open"
    elif message.kind in ("digest", "summary"):
        about = "; ".join(f"{each.state} {each.failures}: {' '.join(each.names)}" for each in message.groups)
    else:
        alert = message.heading
        about = f"{alert.rule} #{alert.alert_id}, {alert.count} in all, {message.news_count} new"
        about += f", thread {message.thread}"
    if minute_of(message.at) <= UPGRADE:  # a service may drop a repeat by its id
        about += f", id {delivery.id}"
    if (post := delivery.receipt.get("post")) and any(post in each for each in stored_receipts):
        about += f", under post {post}"
    return f"{minute} {message.receiver} {message.kind}: {about}"
