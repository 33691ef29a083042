"""Decides whether a failure's error is new for its task or DAG, among the stored events."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.events import Event
from airflow_windsock.store.statements import BATCH, batches
from airflow_windsock.store.tables import IS_FAILURE, events

# Some of the runs that had a failure: by DAG and task, and by DAG, task and fingerprint.
Runs = dict[tuple[str | None, ...], set[str]]
_Error = tuple[str, str | None, str | None]  # a DAG, a task and a fingerprint


def flagged(db: Connection, new: Sequence[Event]) -> list[Event]:
    """Sets `new_error` in events that are about to be stored, oldest first."""
    failures = [event for event in new if _has_error(event)]
    runs = _stored(db, failures)
    legacy = _stored_by_release(
        db, [event for event in failures if event.legacy_fingerprint != event.fingerprint]
    )
    return [_flag(event, runs, legacy) if _has_error(event) else event for event in new]


def _has_error(event: Event) -> bool:
    return event.is_failure and event.kind != "condition" and event.error is not None


def _flag(event: Event, runs: Runs, legacy: set[_Error]) -> Event:
    of_task = runs[event.dag_id, event.task_id]
    of_error = runs[event.dag_id, event.task_id, event.fingerprint]
    of_task.add(event.run_id)
    of_error.add(event.run_id)
    if len(of_task) == 1 and "failed" in event.context.recent:
        return event  # it has failed before, with an error that Windsock was not there to see
    is_new: bool | None = len(of_error) == 1
    if is_new and (event.dag_id, event.task_id, event.legacy_fingerprint) in legacy:
        is_new = None if event.reason else False  # the earlier failure may have had another reason
    return replace(event, context=replace(event.context, new_error=is_new))


def _stored_by_release(db: Connection, failures: Sequence[Event]) -> set[_Error]:
    """Returns those of the failures' legacy fingerprints that release 0.1.0 has stored."""
    wanted = sorted(
        {(event.dag_id, event.legacy_fingerprint) for event in failures if event.legacy_fingerprint}
    )
    found: set[_Error] = set()
    for some in batches(wanted, BATCH // 2):
        query = sa.select(events.c.dag_id, events.c.task_id, events.c.fingerprint).where(
            IS_FAILURE,
            events.c.dag_id.in_({dag_id for dag_id, _ in some}),
            events.c.fingerprint.in_({each for _, each in some}),
            ~events.c.body.contains('"legacy_fingerprint":'),
        )
        found.update((row.dag_id, row.task_id, row.fingerprint) for row in db.execute(query.distinct()))
    return found


def _stored(db: Connection, failures: Sequence[Event]) -> Runs:
    """Reads only the errors of these failures, however many others their tasks have had."""
    runs: Runs = defaultdict(set)
    task = (events.c.dag_id, events.c.task_id)

    def read(key: Sequence["sa.Column[str]"], *conditions: "sa.ColumnElement[bool]") -> None:
        # The least and the greatest show whether there is any run but a given one.
        query = sa.select(*key, sa.func.min(events.c.run_id), sa.func.max(events.c.run_id)).group_by(*key)
        counted = (IS_FAILURE, events.c.kind != "condition", ~events.c.imported)
        for *found, least, greatest in db.execute(query.where(*counted, *conditions)):
            runs[tuple(found)] |= {least, greatest}

    for dag_ids in batches({event.dag_id for event in failures}):
        read(task, events.c.dag_id.in_(dag_ids))
    errors = sorted({(event.dag_id, event.fingerprint or "") for event in failures})
    for some in batches(errors, BATCH // 2):
        of_dags = events.c.dag_id.in_({dag_id for dag_id, _ in some})
        fingerprint = sa.func.coalesce(events.c.fingerprint, "")
        read((*task, events.c.fingerprint), of_dags, fingerprint.in_({each for _, each in some}))
    return runs
