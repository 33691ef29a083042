"""Ten thousand outcomes, while engines are killed and frozen, PostgreSQL restarts and receivers misbehave.

The seed chooses the outcomes, the faults and their order; FAULT_SEED in the environment tries another.
"""

import itertools
import os
import random
import re
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import pytest
import sqlalchemy as sa

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.config import Config
from airflow_windsock.store import counters, key_values, outbox, tables
from airflow_windsock.store.database import Store
from tests.support import http
from tests.support.receivers import FakeReceiver
from tests.support.rows import Rows
from tests.support.scrape import Scrape, render
from tests.support.waiting import wait_for

SEED = int(os.environ.get("FAULT_SEED", "1"))
DAGS = [f"dag_{number:02}" for number in range(20)]
TASKS = [f"task_{number}" for number in range(10)]
RUNS = 46
SECONDS_BETWEEN_RUNS = 1
# Each DAG has a receiver of its own, which gets too few messages for them to be folded into a digest.
FAILING_TASKS = 6
SLACK_FAULTS = [http.rate_limited(1), http.SERVER_ERROR, http.DROP, http.LOSE_REPLY] * 12 + [http.HANG] * 3


class Received(NamedTuple):
    channel: str
    dag_id: str
    task_id: str
    kind: str  # "opened" or "recovered"


def plan_runs(dice):
    """Each task's state, by run and DAG. A task fails once at most, is skipped for a while, and recovers."""
    plan = [
        {dag: {task: dice.choices(["success", "retry"], [30, 1])[0] for task in TASKS} for dag in DAGS}
        for _ in range(RUNS)
    ]
    for dag in DAGS:
        for task in dice.sample(TASKS, FAILING_TASKS):
            failure = dice.randrange(RUNS - 1)
            plan[failure][dag][task] = "failed"
            for later in plan[failure + 1 : min(failure + dice.randrange(20), RUNS - 1)]:
                later[dag][task] = "skipped"
    return plan


def outcomes_of(plan):
    outcomes = Counter()
    for dag, states in itertools.chain.from_iterable(runs.items() for runs in plan):
        outcomes[dag, "", "failed" if "failed" in states.values() else "success"] += 1
        for task, state in states.items():
            outcomes[dag, task, state] += 1
            if state == "retry":
                outcomes[dag, task, "success"] += 1
    return outcomes


def configuration(receiver):
    notified = {"when": "task_failed", "per": ["dag_id", "task_id"], "severity": "critical", "settle": "0s"}
    unnotified = [{"name": when, "when": when, "per": []} for when in ("task_retried", "dag_failed")]
    return {
        "receivers": dict.fromkeys(DAGS, receiver.config),
        "rules": [
            *({"name": dag, "match": {"dag_id": dag}, "notify": dag, **notified} for dag in DAGS),
            *unnotified,
        ],
    }


class Ordeal:
    def __init__(self, airflow, postgres, receiver):
        self.airflow, self.postgres, self.receiver = airflow, postgres, receiver
        self.store = Store(airflow.database_url)
        self.rows = Rows(airflow.engine)
        self.dice = random.Random(SEED)
        self.plan = plan_runs(self.dice)
        self.slack_faults = self.dice.sample(SLACK_FAULTS + [http.PASS] * 150, len(SLACK_FAULTS) + 150)
        self.takeovers = []  # seconds
        self.in_doubt = []  # at each crash, the messages that were claimed and not yet recorded as sent
        self.scrapes, self.dips = 0, []
        self._numbers = itertools.count()
        self._over = Event()

    def run(self):
        with self.airflow.engine.begin() as db:
            self.rows.add_dags(db, DAGS, wall_clock())
        self.receiver.slack.fail_next(*self.slack_faults)
        faults = [self.kill, self.freeze, self.freeze, self.kill_during_outage, self.outage, self.outage]
        self.dice.shuffle(faults)
        self.start_engine()
        self.start_engine()
        wait_for(self.active, "an active engine", 120)
        with ThreadPoolExecutor() as pool:
            writing, scraping = pool.submit(self.write, self.dice.random()), pool.submit(self.scrape)
            try:
                for fault in faults:
                    self.wait_for_standby()
                    self._over.wait(self.dice.uniform(0, 2))  # the random point
                    fault()
                writing.result()
                with suppress(AssertionError):  # the tests say what is missing
                    wait_for(self.is_done, "the outbox to empty", 90, interval=0.5)
            finally:
                self._over.set()
            scraping.result()

    # The faults

    def kill(self):
        name = self.halt(in_transaction=self.dice.random() < 0.5)
        since = wall_clock()
        self.airflow.kill(name)
        self.start_engine()
        self.await_takeover(name, since)

    def freeze(self):
        name = self.halt(in_transaction=True)
        self.await_takeover(name, wall_clock())
        self.airflow.components[name].head.send_signal(signal.SIGCONT)

    def outage(self):
        self.postgres.stop()
        self._over.wait(self.dice.uniform(0, 3))
        self.postgres.start()

    def kill_during_outage(self):
        name = self.active()
        self.postgres.stop()
        self.airflow.kill(name)
        self.postgres.start()
        since = wall_clock()
        self.start_engine()
        self.await_takeover(name, since)

    def halt(self, in_transaction):
        """Stops the active engine where it is, or at a moment when it has the lease's row locked."""
        name = self.active()
        engine = self.airflow.components[name].head

        def halted():
            engine.send_signal(signal.SIGSTOP)
            if in_transaction and self.airflow.sql("SELECT 1 FROM windsock_lease FOR UPDATE SKIP LOCKED"):
                return engine.send_signal(signal.SIGCONT)
            return True

        wait_for(halted, "the engine to be in a transaction", 60, interval=0.01)
        return name

    def await_takeover(self, lost, since):
        with self.store.reading() as db:
            claimed = (tables.outbox.c.status == "pending") & (tables.outbox.c.attempts > 0)
            self.in_doubt.append(
                {as_received(row) for row in db.execute(tables.outbox.select().where(claimed))}
            )
        wait_for(lambda: self.active(since) not in (None, lost), "another engine to finish a pass", 120)
        self.takeovers.append((wall_clock() - since).total_seconds())

    def start_engine(self):
        self.airflow.start(f"windsock:{next(self._numbers)}")

    def wait_for_standby(self):
        for engine in self.airflow.components.values():
            engine.wait_until(lambda engine=engine: "Rules:" in engine.output(), "an engine to start")

    def active(self, since=None):
        with self.store.reading() as db:
            engine_status = key_values.ENGINE_STATUS.get(db)
        if not (engine_status and engine_status.passed_at) or (since and engine_status.passed_at < since):
            return None
        engines = self.airflow.components.items()
        return next(
            (name for name, each in engines if engine_status.engine.endswith(f":{each.head.pid}")), None
        )

    # Airflow and Prometheus

    def write(self, seed):
        dice, database = random.Random(seed), sa.create_engine(self.airflow.database_url, pool_pre_ping=True)

        def commit(step, *arguments):
            while not self._over.is_set():
                try:
                    with database.begin() as db:
                        return step(db, *arguments, wall_clock())
                except sa.exc.IntegrityError:  # the last attempt was committed, and its reply lost
                    return None
                except (sa.exc.OperationalError, sa.exc.InterfaceError):
                    self._over.wait(0.1)
            return None

        for number, runs in enumerate(self.plan):
            due = time.monotonic() + SECONDS_BETWEEN_RUNS
            for dag in runs:
                commit(self.rows.start_run, dag, f"run_{number}")
            self._over.wait(due - time.monotonic())
            for dag, states in runs.items():
                commit(self.rows.end_run, dag, f"run_{number}", states)
            self.receiver.smtp.fail_next(*["451 Try later"] * dice.randrange(3))
        database.dispose()

    def scrape(self):
        highest = {}
        while not self._over.wait(0.5):
            with suppress(sa.exc.DBAPIError):
                text = render(self.store, Config(), wall_clock()).decode()
                series = dict(re.findall(r"^(\w+_(?:total|count|bucket)\{.*\}) (\S+)$", text, re.MULTILINE))
                self.dips += [name for name in highest if float(series.get(name, 0)) < float(highest[name])]
                highest |= series
                self.scrapes += bool(series)

    def is_done(self):
        busy = "SELECT 1 FROM windsock_outbox WHERE status = 'pending' UNION SELECT 1 FROM windsock_threads"
        with self.store.reading() as db:
            counted = sum(counters.outcome_totals(db).values())
        return counted >= outcomes_of(self.plan).total() and not self.airflow.sql(busy) and not self.open()

    def open(self):
        return self.airflow.sql(
            "SELECT rule FROM windsock_alerts WHERE closed_at IS NULL AND rule_when = 'task_failed'"
        )

    # What arrived

    def arrivals(self):
        """In order, with the title of each."""
        titles = [("slack", post.text.partition("\n")[0]) for post in self.receiver.slack.posts]
        titles += [("email", mail.text.partition("\n")[0]) for mail in self.receiver.smtp.mails]
        return [(read_title(channel, title), title) for channel, title in titles]

    def lost_replies(self):
        slack = self.receiver.slack
        lost = {number + 1 for number, fault in enumerate(self.slack_faults) if fault == http.LOSE_REPLY}
        posts = (post for post in slack.posts if int(post.ts.partition(".")[2]) in lost)
        return Counter(read_title("slack", post.text) for post in posts)


def read_title(channel, title):
    dag, task, verb = re.search(r"(dag_\d+)\.(task_\d) (failed|recovered)", title).groups()
    return Received(channel, dag, task, "opened" if verb == "failed" else "recovered")


def as_received(row):
    labels = outbox.CODEC.load(row.body).heading.labels
    return Received(row.channel, labels["dag_id"], labels["task_id"], row.kind)


@pytest.fixture(scope="module")
def ordeal(request, make_airflow, postgres):
    with FakeReceiver() as receiver:
        options = {"config": configuration(receiver), "settings": {"logging.logging_level": "DEBUG"}}
        if request.config.getoption("--database") == "postgres":
            airflow = make_airflow(**options)
        else:
            airflow = make_airflow(**options, database_url=postgres.create_database())
            airflow.migrate()
        with airflow:
            ordeal = Ordeal(airflow, postgres, receiver)
            ordeal.run()
        yield ordeal
        ordeal.store.close()


def test_every_outcome_is_counted_once(ordeal):
    expected = outcomes_of(ordeal.plan)
    scrape = Scrape(render(ordeal.store, Config(), wall_clock()).decode())
    served = Counter()
    for name in ("windsock_task_outcomes_total", "windsock_dag_run_outcomes_total"):
        for _, labels, value, *_ in scrape.samples(name):
            served[labels["dag_id"], labels.get("task_id", ""), labels["state"]] += value

    assert expected.total() >= 10_000
    assert +served == expected
    assert ordeal.airflow.sql("SELECT count(*) FROM windsock_events") == [(expected.total(),)]


def test_every_failure_is_in_one_alert(ordeal):
    expected = Counter()
    for (_, task, state), count in outcomes_of(ordeal.plan).items():
        if state in ("failed", "retry"):
            expected["task_retried" if state == "retry" else "task_failed" if task else "dag_failed"] += count

    held = ordeal.airflow.sql("SELECT rule_when, count(*), sum(event_count) FROM windsock_alerts GROUP BY 1")

    assert {when: events for when, _, events in held} == expected
    assert {when: alerts for when, alerts, _ in held} == {
        "task_failed": len(DAGS) * FAILING_TASKS,
        "task_retried": 1,
        "dag_failed": 1,
    }


def test_counters_never_dip(ordeal):
    assert ordeal.scrapes > 30
    assert ordeal.dips == []


def test_each_channel_hears_of_each_failure_and_then_of_its_recovery(ordeal):
    stories = defaultdict(list)
    for notified, title in dict(ordeal.arrivals()).items():  # a repeat keeps the place of the first
        stories[notified[:3]] += ["opened", "recovered"] if "since recovered" in title else [notified.kind]

    failing = [(dag, task) for dag, task, state in outcomes_of(ordeal.plan) if task and state == "failed"]
    keys = [(channel, *failure) for channel in ("slack", "email") for failure in failing]
    assert stories == {key: ["opened", "recovered"] for key in keys}
    assert sum(notified.kind == "recovered" for notified, _ in ordeal.arrivals()) > 20


def test_only_a_crash_or_a_lost_reply_repeats_a_message(ordeal):
    arrivals = Counter(notified for notified, _ in ordeal.arrivals())
    lost_replies = ordeal.lost_replies()
    by_crashes = arrivals - Counter(set(arrivals)) - lost_replies
    print(f"{len(arrivals)} messages; repeats: {lost_replies.total()} lost, {by_crashes.total()} crashed")

    assert lost_replies
    assert by_crashes <= Counter(itertools.chain.from_iterable(ordeal.in_doubt))
    # Each channel of a receiver has one message under way at a time.
    by_channel = Counter(notified[:2] for notified in by_crashes.elements())
    assert max(by_channel.values(), default=0) <= len(ordeal.in_doubt)


def test_another_engine_is_deciding_within_15_seconds(ordeal):
    print("takeovers, in seconds:", [round(seconds, 1) for seconds in ordeal.takeovers])

    assert len(ordeal.takeovers) == 4
    assert max(ordeal.takeovers) < 15


def test_the_webhooks_address_is_in_no_log_stored_error_or_metric(ordeal):
    logs = "".join(ordeal.airflow.logs().values())
    stored = [ordeal.airflow.sql(f"SELECT * FROM {table.name}") for table in (tables.outbox, tables.counters)]
    metrics = render(ordeal.store, Config(), wall_clock()).decode()

    assert "Cannot notify" in logs
    assert ordeal.receiver.slack.webhook_path not in logs + str(stored) + metrics
