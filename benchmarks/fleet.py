"""A made-up deployment, the same at each run: its DAGs, their runs, and the events of those.

Airflow's tables are seeded from the same runs, so that the two agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from random import Random
from typing import NamedTuple

DAGS = 2000
DAYS = 30
TEAMS = (
    *("finance", "billing", "growth", "search", "ads", "risk", "fraud", "logistics", "pricing", "catalog"),
    *("support", "people", "legal", "mobile", "email", "partners", "ml", "platform", "security", "bi"),
)
KINDS = ("ingest", "load", "sync", "export", "report", "train", "audit")
SOURCES = ("orders", "users", "events", "invoices", "sessions", "stock", "refunds", "clicks", "leads")
# The hours between runs, for each hundred DAGs. That makes 50 runs for a DAG in 30 days, on average.
PERIODS = (1,) + (6,) * 6 + (12,) * 26 + (24,) * 67
FAILING = 0.08  # of runs
RETRYING = 0.15  # of runs have a task that succeeds at its second try


class FleetTask(NamedTuple):
    task_id: str
    operator: str
    pool: str
    queue: str


# Each DAG is a chain of these.
TASKS = (
    FleetTask("wait_for_source", "S3KeySensor", "sensors", "default"),
    FleetTask("extract", "HttpOperator", "apis", "default"),
    FleetTask("validate", "PythonOperator", "default_pool", "default"),
    FleetTask("stage", "SQLExecuteQueryOperator", "warehouse", "default"),
    FleetTask("transform", "SparkSubmitOperator", "spark", "heavy"),
    FleetTask("enrich", "KubernetesPodOperator", "default_pool", "kubernetes"),
    FleetTask("load", "SQLExecuteQueryOperator", "warehouse", "default"),
    FleetTask("check_quality", "SQLCheckOperator", "warehouse", "default"),
    FleetTask("publish", "PythonOperator", "apis", "default"),
    FleetTask("clean_up", "BashOperator", "default_pool", "default"),
)
TASK_IDS = tuple(sorted(task.task_id for task in TASKS))


class FleetDag(NamedTuple):
    dag_id: str
    team: str  # its owner
    tags: tuple[str, ...]
    hours: int  # between runs
    minute: int  # after midnight, of the day's first run
    pace: int  # the usual seconds from the start of a task to that of the next
    frailty: float  # how much more often it fails than the average

    @property
    def cron(self):
        hour, minute = divmod(self.minute, 60)
        return f"{minute} {hour}-23/{self.hours} * * *" if self.hours < 24 else f"{minute} {hour} * * *"


class FleetRun(NamedTuple):
    id: int
    dag: FleetDag
    due_at: datetime
    pace: int
    retried: int | None  # the place in TASKS of one that succeeds at its second try
    failed: int | None  # and of one that fails both tries
    run_type: str = "scheduled"

    @property
    def run_id(self):
        return f"{self.run_type}__{self.due_at.isoformat()}"


@dataclass(frozen=True)
class Fleet:
    size: int
    now: datetime  # where its history ends

    @property
    def began_at(self):
        return self.now - timedelta(days=DAYS)

    @cached_property
    def dags(self) -> list[FleetDag]:
        return [_dag(number) for number in range(self.size)]

    def runs(self, days=DAYS, failing=FAILING) -> Iterator[FleetRun]:
        """Those due in the last `days`, in that order. The latest of them have not ended yet."""
        random, since = Random(0), self.now - timedelta(days=days)
        due = sorted((at, dag) for dag in self.dags for at in self._due_times(dag))
        for id_, (at, dag) in enumerate(due, start=1):
            fails = random.random() < failing * dag.frailty
            retries = random.random() < RETRYING * dag.frailty
            first, second = sorted(random.sample(range(len(TASKS)), 2))
            failed = random.choice((first, second)) if fails else None
            pace = round(dag.pace * random.uniform(0.8, 1.3))
            if at > since:
                yield FleetRun(id_, dag, at, pace, first if retries and failed != first else None, failed)

    def _due_times(self, dag):
        period = timedelta(hours=dag.hours)
        first_today = self.now.replace(hour=0, minute=0, second=0) + timedelta(minutes=dag.minute)
        latest = self.now - (self.now - first_today) % period
        return (latest - period * back for back in range(DAYS * 24 // dag.hours))


def _dag(number):
    random = Random(number)
    team, kind = TEAMS[(number + number // 100) % len(TEAMS)], random.choice(KINDS)
    stage, tier = random.choice(("prod", "prod", "prod", "staging")), random.choice((1, 2, 2, 3, 3, 3))
    hours = PERIODS[number * 37 % len(PERIODS)]
    return FleetDag(
        dag_id=f"{team}_{kind}_{random.choice(SOURCES)}_{number:04}",
        team=team,
        tags=tuple(sorted((stage, f"tier{tier}", kind))),
        hours=hours,
        minute=random.randrange(hours * 60),
        pace=random.randint(20, 240),
        frailty=4.6 if random.random() < 0.1 else 0.6,
    )
