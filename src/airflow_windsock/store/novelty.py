"""Whether a failure's error is new for its task or DAG, as far as the store remembers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.events import Event
from airflow_windsock.store.statements import batches
from airflow_windsock.store.tables import IS_FAILURE, events

Runs = dict[str | None, set[str]]  # for each fingerprint, some of the runs that had it


def judged(db: Connection, new: Sequence[Event]) -> list[Event]:
    """Sets `new_error` in events that are about to be stored, oldest first."""
    seen = _stored(db, {event.dag_id for event in new if _has_error(event)})
    return [_judge(event, seen[event.dag_id, event.task_id]) if _has_error(event) else event for event in new]


def _has_error(event: Event) -> bool:
    return event.is_failure and event.kind != "condition" and event.error is not None


def _judge(event: Event, seen: Runs) -> Event:
    earlier = {fingerprint for fingerprint, runs in seen.items() if runs - {event.run_id}}
    seen.setdefault(event.fingerprint, set()).add(event.run_id)
    if not earlier and "failed" in event.context.recent:
        return event  # it has failed before, with an error that Windsock was not there to see
    return replace(event, context=replace(event.context, new_error=event.fingerprint not in earlier))


def _stored(db: Connection, dag_ids: set[str]) -> dict[tuple[str, str | None], Runs]:
    key = (events.c.dag_id, events.c.task_id, events.c.fingerprint)
    # The least and the greatest tell whether there is any run but a given one.
    query = (
        sa.select(*key, sa.func.min(events.c.run_id), sa.func.max(events.c.run_id))
        .where(IS_FAILURE, events.c.kind != "condition", ~events.c.imported)
        .group_by(*key)
    )
    seen: dict[tuple[str, str | None], Runs] = defaultdict(dict)
    for batch in batches(dag_ids):
        for dag_id, task_id, fingerprint, *runs in db.execute(query.where(events.c.dag_id.in_(batch))):
            seen[dag_id, task_id][fingerprint] = set(runs)
    return seen
