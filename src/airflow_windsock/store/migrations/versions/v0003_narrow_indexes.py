"""Adds, on PostgreSQL, two small indexes from which the pages can read a month of failures."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    op.create_index(
        "windsock_events_failures",
        "windsock_events",
        ["at"],
        postgresql_include=["id", "kind", "state", "dag_id", "task_id", "fingerprint"],
        postgresql_where=sa.text("state IN ('failed', 'retry')"),
    )
    op.create_index(
        "windsock_events_notable",
        "windsock_events",
        ["dag_id", "at"],
        postgresql_include=["id", "kind", "state", "task_id"],
        postgresql_where=sa.text("state IN ('failed', 'retry') OR kind = 'dag'"),
    )
