"""Reads as few of the stored events as a rule's page needs to replay it."""

from datetime import datetime
from typing import Literal, get_args

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.events import Event, State
from airflow_windsock.store.queries.alert_records import load_events
from airflow_windsock.store.queries.filters import DagIds, failed_since, in_dags
from airflow_windsock.store.statements import among
from airflow_windsock.store.tables import events

Successes = Literal["none", "resolving", "all"]  # "resolving": of whatever has failed, and of its DAG's runs


def around_failures(
    db: Connection, since: datetime, dag_ids: DagIds, kind: str, successes: Successes, limit: int
) -> list[Event] | None:
    """Returns failures of tasks or runs, with some successes, in order, or None if there are too many."""
    failed = [*failed_since(db, since, dag_ids), events.c.kind == kind]
    # The index on the time starts with the state.
    recent = [events.c.state.in_(get_args(State)), events.c.at >= since]
    if successes == "none":
        selections = [failed]
    elif successes == "all":
        selections = [[*recent, events.c.kind.in_(sorted({kind, "dag"})), *in_dags(db, dag_ids)]]
    else:
        failing = sa.select(events.c.dag_id, events.c.task_id).where(*failed).distinct()
        failed_tasks = db.execute(failing.limit(limit + 1)).all()
        tasks = among(db, [events.c.dag_id, events.c.task_id], failed_tasks if kind == "task" else ())
        of_runs = [events.c.kind == "dag", *in_dags(db, {dag_id for dag_id, _ in failed_tasks})]
        selections = [[*recent, *of_runs], *([*recent, events.c.kind == "task", some] for some in tasks)]
    seqs: list[int] = []
    for conditions in selections:
        seqs += db.scalars(sa.select(events.c.id).where(*conditions).limit(limit + 1 - len(seqs)))
        if len(seqs) > limit:
            return None
    by_seq = load_events(db, seqs)
    return [by_seq[seq] for seq in sorted(by_seq, key=lambda seq: (by_seq[seq].at, seq))]
