"""Airflow 2.10 to 3.3 keep one row for each task instance, and copy earlier tries to a history table.

A copy's state alone does not say how the try ended. Airflow copies as `failed` a try that will be retried,
one that a person cleared while it ran, and a final failure that was cleared afterwards.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_windsock.host.db.layouts import pokes
from airflow_windsock.host.db.layouts.base import COMMON, Columns, Layout, Place, TryTable, try_columns
from airflow_windsock.host.db.layouts.try_log import DIED, FAULTS, HEARTBEAT_LOST, TryLog, extra_columns
from airflow_windsock.host.db.records import TAKES_EFFECT, LogEntry, TryReport, TryResult, TryRow
from airflow_windsock.host.db.tables import Schema, job, log, task_instance, task_instance_history
from airflow_windsock.host.version import is_airflow_3


def _try_table(table: Any, current: str, first_poked_at: Any) -> TryTable:
    place, is_current = Place(table.c.map_index), sa.literal_column(current, sa.Boolean)
    return TryTable(table, try_columns(table, place, is_current, first_poked_at=first_poked_at))


class HistoryTable(Layout):
    versions = ("2.10", "3.3")
    needs = (*COMMON.items(), ("task_instance", "map_index"), ("task_instance_history", "map_index state"))

    task_instance = task_instance
    is_current = sa.true()
    place = Place(task_instance.c.map_index)

    def __init__(self, dialect: str, columns: Columns) -> None:
        super().__init__(dialect, columns)
        has_try_ids = not columns.lacking([("task_reschedule", "ti_id")])
        self.first_poked_at = (pokes.by_id if has_try_ids else pokes.by_name)(task_instance)
        of_copy = (pokes.from_log if has_try_ids else pokes.by_name)(task_instance_history)
        self.try_tables = (
            _try_table(task_instance, "1", self.first_poked_at),
            _try_table(task_instance_history, "0", of_copy),
        )

    def entries(self, schema: Schema) -> Any:
        entry = log.c
        event = entry.event if schema.is_airflow_3 else _event_on_airflow_2()
        key = (entry.dag_id, entry.run_id, entry.task_id, entry.map_index, entry.try_number)
        return sa.select(*key, event, entry.dttm, *extra_columns(entry))

    def reports(
        self, rows: Sequence[TryRow], entries: Sequence[LogEntry], clears: Sequence[datetime]
    ) -> Iterator[TryReport]:
        by_number = defaultdict(list)
        for entry in entries:
            by_number[entry.number].append(entry)
        copied = {row.number for row in rows if not row.current}
        for row in rows:
            logged = TryLog(row, by_number[row.number])
            if row.current:
                yield _report_on_current(row, logged, is_copied=row.number in copied)
                yield from _uncopied_retries(row, by_number, copied)
            else:
                yield report_on_copy(row, logged, clears)

    def load(self, session: Any, attempt: int, index: int, region_id: str | None, **task: str) -> Any:
        from airflow.models.taskinstance import TaskInstance
        from airflow.models.taskinstancehistory import TaskInstanceHistory
        from airflow.models.trigger import Trigger
        from sqlalchemy.orm import joinedload

        key = {**task, "map_index": index}
        triggerer = joinedload(TaskInstance.trigger).joinedload(Trigger.triggerer_job)
        row = session.query(TaskInstance).options(triggerer).filter_by(**key).first()
        if is_airflow_3() and row is not None and row.try_number != attempt:  # it may have run elsewhere
            earlier = session.query(TaskInstanceHistory).options(joinedload(TaskInstanceHistory.dag_run))
            return earlier.filter_by(**key, try_number=attempt).first() or row
        return row


def _event_on_airflow_2() -> Any:
    """Select the event, corrected: Airflow 2 logs a lost heartbeat even if the worker saw the task die."""
    names = ("dag_id", "run_id", "task_id", "map_index", "try_number")
    seen_to_die = (
        sa.exists()
        .where(*(table.c[name] == log.c[name] for name in names))
        .where(job.c.id == table.c.job_id, job.c.end_date <= log.c.dttm)
        for table in (task_instance, task_instance_history)
    )
    misnamed = sa.and_(log.c.event == HEARTBEAT_LOST, sa.or_(*seen_to_die))
    return sa.case((misnamed, DIED), else_=log.c.event)


def _report_on_current(row: TryRow, logged: TryLog, is_copied: bool) -> TryReport:
    # A running task that is cleared passes through `up_for_retry` too; its copy decides.
    failed = row.state == "failed" or (row.state == "up_for_retry" and not is_copied)
    return TryReport(
        row,
        failure=logged.failure(final=row.state == "failed") if failed else None,
        overwritten=None if is_copied else logged.overwritten(),
        mark_periods=logged.mark_periods(row.updated_at, row.ended_at),
    )


def report_on_copy(row: TryRow, logged: TryLog, clears: Sequence[datetime]) -> TryReport:
    return TryReport(
        row,
        failure=_failure_of_copy(row, logged, clears) if row.state == "failed" else None,
        overwritten=logged.overwritten(),
        mark_periods=logged.mark_periods(row.updated_at, row.ended_at) if _had_ended(row) else (),
    )


def _failure_of_copy(row: TryRow, logged: TryLog, clears: Sequence[datetime]) -> TryResult | None:
    if logged.asked_for_retry:
        return logged.failure(final=False)
    if logged.gave_up or row.ended_at is None:
        return logged.failure(final=True)
    if _had_ended(row):
        if logged.last_step == "up_for_reschedule" or (row.never_ran and logged.last_step not in FAULTS):
            return None  # cleared while waiting, with the `end_date` of an earlier poke or try
        return logged.failure(final=not (row.never_ran and row.has_retries))

    # Copied while unfinished. A fault that is logged only afterwards is the clear killing the task.
    faulted = any(entry.event in FAULTS and entry.at <= row.ended_at for entry in logged.entries)
    trigger_failed = logged.last_step == "deferred" and row.resumes_at is None
    cleared = any(at <= row.ended_at <= at + TAKES_EFFECT for at in clears)
    # Airflow 3.0 logs no states.
    unlogged = not logged.progress and row.started_at is not None and not cleared
    return (
        logged.failure(final=False) if (faulted or trigger_failed or unlogged) and row.has_retries else None
    )


def _uncopied_retries(
    row: TryRow, by_number: dict[int, list[LogEntry]], copied: set[int]
) -> Iterator[TryReport]:
    """Report tries that failed before they ran. Airflow does not copy them, so only the log has them."""
    for number, entries in by_number.items():
        failed = [entry.at for entry in entries if entry.event == "failed"]
        if failed and number < row.number and number not in copied:
            past = row._replace(
                number=number, state="failed", started_at=None, ended_at=failed[0], duration=None
            )
            failure = TryLog(past, entries).failure(final=False)
            yield TryReport(past, failure and failure._replace(at=failed[0]))


def _had_ended(row: TryRow) -> bool:
    """Whether the try ended before it was copied. If not, the copy's `end_date` is after `updated_at`."""
    return row.ended_at is None or row.updated_at is None or row.ended_at <= row.updated_at
