"""A try's log, through Airflow's own reader. It takes the whole log, from a store that may hang."""

import os
import re
from collections import deque
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from airflow_windsock.host.log_endings import Ending, Raised, of_records, of_text
from airflow_windsock.host.version import is_airflow_3

LAST_RECORDS = 1000  # on Airflow 3
LAST_CHARACTERS = 1024 * 1024  # on Airflow 2

_UNMASKED = re.compile(r"3\.0\.[0-4]\b")  # whose supervisor writes the log without knowing all the secrets


def open_reader() -> Any:
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"  # a log store's Connection is in the database
    from airflow.models import import_all_models
    from airflow.utils.log.log_reader import TaskLogReader
    from sqlalchemy.orm import configure_mappers

    import_all_models()
    configure_mappers()  # slow, and no part of the time that a log may take
    return TaskLogReader()


def ending(
    reader: Any, dag_id: str, run_id: str, task_id: str, map_index: int, attempt: int
) -> Ending | None:
    row = _row(attempt, dag_id=dag_id, run_id=run_id, task_id=task_id, map_index=map_index)
    if row is None:
        return None
    chunks = _chunks(reader, row, attempt)
    if is_airflow_3():
        records = deque((record for chunk in chunks for record in chunk), maxlen=LAST_RECORDS)
        found = of_records([record.model_dump() for record in records])
        if isinstance(found, Raised) and _UNMASKED.match(version("apache-airflow")):
            return found._replace(message="")
        return found
    tail = ""
    for chunk in chunks:
        for _host, text in chunk[0]:
            tail = f"{tail}\n{text[-LAST_CHARACTERS:]}"[-LAST_CHARACTERS:]
    return of_text(tail)


def _chunks(reader: Any, row: Any, attempt: int) -> Iterator[Any]:
    """Files come whole. Search engines come in pages, and may never say that the log has ended."""
    position: dict[str, Any] = {}
    while True:
        chunk, reached = reader.read_log_chunks(row, attempt, dict(position))
        yield chunk
        if reached.get("end_of_log", True) or reached.get("offset") == position.get("offset"):
            return
        position = reached


def _row(attempt: int, **key: object) -> Any:
    """The task instance, loaded as Airflow's own log page loads it."""
    from airflow.models.taskinstance import TaskInstance
    from airflow.models.taskinstancehistory import TaskInstanceHistory
    from airflow.models.trigger import Trigger
    from airflow.utils.session import create_session
    from sqlalchemy.orm import joinedload

    with create_session() as session:
        triggerer = joinedload(TaskInstance.trigger).joinedload(Trigger.triggerer_job)
        row = session.query(TaskInstance).options(triggerer).filter_by(**key).first()
        if is_airflow_3() and row is not None and row.try_number != attempt:  # it may have run elsewhere
            earlier = session.query(TaskInstanceHistory).options(joinedload(TaskInstanceHistory.dag_run))
            row = earlier.filter_by(**key, try_number=attempt).first() or row
        session.expunge_all()
        return row
