"""Adds the daily totals, retries, loop iterations, scheduled silences, and the id of each thread's alert."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, Index

from airflow_windsock.store.columns import TABLE_OPTIONS, Document, Hash, Moment, Name, Serial

revision = "0004"
down_revision = "0003"

# The daily totals start empty. An engine fills them from the stored events.
totals = sa.MetaData()

sa.Table(
    "windsock_run_ends",
    totals,
    Column("id", Serial, primary_key=True, autoincrement=False),
    Column("run", Hash, nullable=False),
    Column("dag_id", Name, nullable=False),
    Column("at", Moment, nullable=False),
    Column("succeeded", sa.Boolean, nullable=False),
    Column("duration", sa.Float(53)),
    Column("backfill", sa.Boolean, nullable=False),
    Column("replaced", sa.Boolean, nullable=False),
    Index("windsock_run_ends_run", "run"),
    Index("windsock_run_ends_dag", "dag_id", "at"),
    Index("windsock_run_ends_at", "at"),
    **TABLE_OPTIONS,
)

sa.Table(
    "windsock_deadlines",
    totals,
    Column("id", Hash, primary_key=True),
    Column("rule", Name, nullable=False),
    Column("dag_id", Name, nullable=False),
    Column("task_id", Name),
    Column("at", Moment, nullable=False),
    Column("met", sa.Boolean, nullable=False),
    Column("counted", sa.Boolean, nullable=False),
    Index("windsock_deadlines_dag", "dag_id", "at"),
    Index("windsock_deadlines_counted", "counted", "at"),
    Index("windsock_deadlines_at", "at"),
    **TABLE_OPTIONS,
)

sa.Table(
    "windsock_daily_totals",
    totals,
    Column("dag_id", Name, primary_key=True),
    Column("day", sa.Date, primary_key=True),
    Column("succeeded", sa.BigInteger, nullable=False),
    Column("failed", sa.BigInteger, nullable=False),
    Column("deadlines_met", sa.BigInteger, nullable=False),
    Column("deadlines_missed", sa.BigInteger, nullable=False),
    Column("recoveries", sa.BigInteger, nullable=False),
    Column("recovery_seconds", sa.BigInteger, nullable=False),
    Column("durations", Document, nullable=False),
    Column("finishes", Document, nullable=False),
    Column("failing_since", Moment),
    Index("windsock_daily_totals_day", "day"),
    **TABLE_OPTIONS,
)

sa.Table(
    "windsock_totalled_dags",
    totals,
    Column("dag_id", Name, primary_key=True),
    Column("stale_since", sa.Date),
    Column("revision", Hash, nullable=False),
    **TABLE_OPTIONS,
)

_RETRIES = sa.Table(
    "windsock_retries",
    sa.MetaData(),
    Column("action_id", sa.BigInteger, primary_key=True, autoincrement=False),
    Column("event_id", sa.BigInteger, primary_key=True, autoincrement=False),
    Column("after_seq", sa.BigInteger, nullable=False),
    **TABLE_OPTIONS,
)


def upgrade() -> None:
    _add_tables(totals)
    _add_column("windsock_events", sa.Column("iteration", sa.Integer))  # of a task in a loop
    _add_column("windsock_silences", sa.Column("scheduled", sa.Boolean))
    _add_column("windsock_threads", sa.Column("alert_id", sa.BigInteger))
    _add_index("windsock_threads_alert", "windsock_threads", ["alert_id"])
    _RETRIES.create(op.get_bind(), checkfirst=True)


# MySQL cannot roll back DDL, so an interrupted upgrade must be safe to run again.


def _add_tables(schema: sa.MetaData) -> None:
    schema.create_all(op.get_bind(), checkfirst=True)
    for table in schema.tables.values():
        for index in table.indexes:
            index.create(op.get_bind(), checkfirst=True)


def _add_column(table: str, column: "sa.Column[Any]") -> None:
    if column.name not in {each["name"] for each in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)


def _add_index(name: str, table: str, columns: list[str]) -> None:
    if name not in {each["name"] for each in sa.inspect(op.get_bind()).get_indexes(table)}:
        op.create_index(name, table, columns)
