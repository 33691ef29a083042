"""Adds the alert's id to each thread, so that an alert's threads are found without reading their JSON."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _add_column("windsock_events", sa.Column("iteration", sa.Integer))  # of a task in a loop
    _add_column("windsock_threads", sa.Column("alert_id", sa.BigInteger))
    _add_index("windsock_threads_alert", "windsock_threads", ["alert_id"])


# MySQL cannot roll back DDL, so an interrupted upgrade must be safe to run again.


def _add_column(table: str, column: "sa.Column[Any]") -> None:
    if column.name not in {each["name"] for each in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)


def _add_index(name: str, table: str, columns: list[str]) -> None:
    if name not in {each["name"] for each in sa.inspect(op.get_bind()).get_indexes(table)}:
        op.create_index(name, table, columns)
