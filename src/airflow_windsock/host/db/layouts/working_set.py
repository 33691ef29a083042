"""Airflow 3.4 keeps each try as a row of `task_instance`, and `working_set` marks the current ones.

A retry or a clear archives the row in place and at once inserts the next try. Archiving turns any unfinished
state into `failed`, so only the `log` table says whether the try did fail. The rows that the migration
copied from the history table keep the meaning that they had there.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.engine import Dialect

from airflow_windsock.host.db.layouts import pokes
from airflow_windsock.host.db.layouts.base import COMMON, Columns, Layout, Place, TryTable, try_columns
from airflow_windsock.host.db.layouts.history_table import report_on_copy
from airflow_windsock.host.db.layouts.try_log import TryLog, extra_columns
from airflow_windsock.host.db.records import (
    LABEL_COLUMNS,
    TAKES_EFFECT,
    LogEntry,
    TimeRange,
    TryReport,
    TryResult,
    TryRow,
)
from airflow_windsock.host.db.tables import AirflowDateTime, Schema, declare


class _Uuid(sa.types.TypeDecorator[str]):
    """A UUID as its usual text. The databases hold a UUID, 32 digits or 16 bytes."""

    impl = sa.types.NullType
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Dialect) -> str | None:
        if value is None:
            return None
        return str(UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value)))


_task_instance = declare(
    "task_instance",
    f"dag_id run_id {LABEL_COLUMNS} region_index try_number state max_tries duration pool_slots"
    " next_method rendered_map_index working_set archived_reason",
    times="scheduled_dttm queued_dttm start_date end_date updated_at",
    id=_Uuid(),
    region_id=_Uuid(),
)
# One execution of a loop, or one expansion of a mapped task, which may be in an iteration of a loop.
_region = declare("dynamic_region", "node_id parent_region_index", id=_Uuid())
_log = declare(
    "log", "event dag_id run_id task_id map_index try_number extra", "dttm", task_instance_id=_Uuid()
)
_row = _task_instance.c
_MYSQL = ("mysql", "mariadb")  # these hold a region's id as bytes
_MIGRATED: Any = sa.literal_column("'legacy'")  # the `archived_reason` of a row from the history table


class WorkingSet(Layout):
    versions = ("3.4",)
    needs = (
        *COMMON.items(),
        ("task_instance", "id region_id region_index working_set archived_reason scheduled_dttm"),
        ("dynamic_region", "id node_id parent_region_index"),
        ("log", "task_instance_id"),
    )

    task_instance = _task_instance

    def __init__(self, dialect: str, columns: Columns) -> None:
        super().__init__(dialect, columns)
        self.first_poked_at = pokes.by_id(_task_instance)
        self.is_current = _row.working_set.is_(sa.true())  # as the partial indexes have it
        has_region = _row.region_id != sa.literal_column(f"{'x' if dialect in _MYSQL else ''}'{'0' * 32}'")
        self.place = _place(has_region)
        archived_here = _row.archived_reason != _MIGRATED
        # Archiving moves `updated_at`, which would date an old outcome by the clear that followed it.
        changed_at = sa.func.coalesce(
            sa.case((archived_here, _row.end_date)), _row.updated_at, type_=AirflowDateTime()
        )
        fields = try_columns(
            _task_instance,
            self.place,
            current=sa.type_coerce(_row.working_set.is_not(None), sa.Boolean),
            number=_number_before_migration(),
            updated_at=changed_at,
            replaced_at=sa.case((archived_here, _row.updated_at)),
            first_poked_at=self.first_poked_at,
            id=sa.case((has_region, _row.id)),
        )
        self.try_tables = (TryTable(_task_instance, fields),)

    def entries(self, schema: Schema) -> Any:
        entry = _log.c
        key = (entry.dag_id, entry.run_id, entry.task_id, entry.map_index, entry.try_number)
        return sa.select(*key, entry.event, entry.dttm, *extra_columns(entry), entry.task_instance_id)

    def reports(
        self, rows: Sequence[TryRow], entries: Sequence[LogEntry], clears: Sequence[datetime]
    ) -> Iterator[TryReport]:
        by_number = defaultdict(list)
        for entry in entries:
            by_number[entry.number].append(entry)
        migrated = {row.number: row for row in rows if not row.current and row.replaced_at is None}
        for row in rows:
            logged = TryLog(row, by_number[row.number])
            if row is migrated.get(row.number):
                yield _report_on_migrated(row, logged, clears)
            elif row.number in migrated:  # see `_number_before_migration`
                yield _report_on_renumbered(row)
            elif row.replaced_at is None:
                yield _report_on_current(row, logged)
            else:
                # A try that the migration made has the dates of the one before, until it runs.
                earlier = migrated.get(row.number - 1)
                inherited = (
                    earlier is not None
                    and row.started_at is not None
                    and row.started_at == earlier.started_at
                )
                report = _report_on_archived(row, row.replaced_at, logged, clears)
                yield report._replace(failure=None) if inherited and not logged.entries else report

    def load(self, session: Any, attempt: int, index: int, region_id: str | None, **task: str) -> Any:
        from airflow.models.taskinstance import TaskInstance
        from airflow.models.trigger import Trigger
        from sqlalchemy.orm import joinedload

        region = {"region_id": UUID(region_id)} if region_id else {}
        return (
            session.query(TaskInstance)
            .options(joinedload(TaskInstance.trigger).joinedload(Trigger.triggerer_job))
            .filter_by(**task, **region, region_index=index, try_number=attempt)
            .execution_options(include_all_attempts=True)
            .first()
        )


def _place(has_region: Any) -> Place:
    """Locate a row. `region_index` is a map index in a task's own region, and an iteration in a loop's."""

    def of_region(if_own: Any, if_loop: Any) -> Any:
        value = sa.case((_region.c.node_id == _row.task_id, if_own), else_=if_loop)
        found = sa.select(value).select_from(_region).where(_region.c.id == _row.region_id)
        return found.correlate(_task_instance).scalar_subquery()

    map_index = sa.case((has_region, of_region(_row.region_index, sa.literal_column("-1"))))
    return Place(
        map_index=sa.func.coalesce(map_index, _row.region_index),
        iteration_number=sa.case((has_region, of_region(_region.c.parent_region_index, _row.region_index))),
        region_id=sa.case((has_region, _row.region_id)),
        region_index=sa.case((has_region, _row.region_index)),
    )


def _number_before_migration() -> Any:
    """Select the try's number, undoing the migration's renumbering of a try that ended without running.

    Before 3.4, a task that awaited a retry or was cleared kept the number of its last try until it was
    scheduled again. If it was marked, skipped or blocked instead, that outcome was stored under that
    number. The migration adds one to it, which would make the outcome look new.
    """
    earlier = _task_instance.alias("earlier").c
    one = sa.literal_column("1", sa.Integer)
    same_instance = ("dag_id", "task_id", "run_id", "region_id", "region_index")
    not_scheduled_since = (
        sa.select(earlier.try_number)
        .where(*(earlier[name] == _row[name] for name in same_instance))
        .where(earlier.try_number == _row.try_number - one, earlier.archived_reason == _MIGRATED)
        .where(
            *(earlier[name].is_not_distinct_from(_row[name]) for name in ("scheduled_dttm", "queued_dttm"))
        )
        # An EmptyOperator succeeds without being scheduled, but it does get a new start.
        .where(sa.or_(_row.state != "success", earlier.start_date == _row.start_date))
        .correlate(_task_instance)
        .scalar_subquery()
    )
    may_be_renumbered = sa.and_(
        sa.or_(_row.try_number > one, _row.queued_dttm.is_(None)),
        _row.state.in_(("success", "failed", "skipped", "upstream_failed")),
        _row.archived_reason.is_distinct_from(_MIGRATED),
    )
    renumbered = sa.case((may_be_renumbered, not_scheduled_since))
    return sa.func.coalesce(renumbered, _row.try_number, sa.literal_column("0"))


def _report_on_current(row: TryRow, logged: TryLog) -> TryReport:
    # A row that is `up_for_retry` is the next try, which has not begun.
    failure = logged.failure(final=True) if row.state == "failed" else None
    return TryReport(row, failure, logged.overwritten(), logged.mark_periods(row.updated_at, row.ended_at))


def _report_on_renumbered(row: TryRow) -> TryReport:
    """Report a renumbered try. It never ran, so the log entries under its number are another row's."""
    unlogged = TryLog(row, ())
    failure = unlogged.failure(final=True) if row.state == "failed" else None
    return TryReport(row, failure, mark_periods=unlogged.mark_periods(row.updated_at, row.replaced_at))


def _report_on_migrated(row: TryRow, logged: TryLog, clears: Sequence[datetime]) -> TryReport:
    report = report_on_copy(row, logged, clears)
    # The migration itself copies a try that awaits its retry, with the dates of one that had ended for good.
    if report.failure and row.has_retries and logged.failed_by_scheduler:
        return report._replace(failure=logged.failure(final=False))
    return report


def _report_on_archived(
    row: TryRow, archived_at: datetime, logged: TryLog, clears: Sequence[datetime]
) -> TryReport:
    ended_at = row.ended_at or archived_at
    failure = (
        _failure_of_archived(row, ended_at, archived_at, logged, clears) if row.state == "failed" else None
    )
    if failure and failure.state == "retry":
        return TryReport(row, failure)
    # A mark that was followed by a clear is of the try before, and this one may only have been interrupted.
    cleared_at = max((at for at in clears if at <= ended_at), default=None)
    periods = [
        TimeRange(max(first, cleared_at or first), last) for first, last in logged.mark_periods(ended_at)
    ]
    overwritten = logged.overwritten()
    if overwritten or (row.state == "failed" and not logged.entries):
        periods.append(TimeRange(ended_at, archived_at))  # a mark leaves an earlier `end_date` alone
    return TryReport(row, failure, overwritten, tuple(periods))


def _failure_of_archived(
    row: TryRow, ended_at: datetime, archived_at: datetime, logged: TryLog, clears: Sequence[datetime]
) -> TryResult | None:
    if logged.asked_for_retry:
        return logged.failure(final=False)
    if logged.gave_up or logged.stopped_by_fail_fast:
        return logged.failure(final=True)
    if logged.failed_by_scheduler:
        return logged.failure(final=not row.has_retries)
    if logged.last_step == "up_for_reschedule" or (row.never_ran and row.started_at):
        return None  # cleared while waiting, with the `end_date` of an earlier poke or try

    if logged.last_step == "running":
        return None  # cleared or reset; its process may have taken minutes to end, so the times say nothing
    if archived_at - ended_at > TAKES_EFFECT or any(ended_at < at <= archived_at for at in clears):
        return logged.failure(final=True)  # it had ended before the clear, by its trigger or by a mark
    cleared = any(at <= archived_at <= at + TAKES_EFFECT for at in clears)
    trigger_failed = logged.last_step == "deferred" and row.resumes_at is None
    log_is_cleaned = not logged.entries and row.started_at is not None and not cleared
    return logged.failure(final=False) if (trigger_failed or log_is_cleaned) and row.has_retries else None
