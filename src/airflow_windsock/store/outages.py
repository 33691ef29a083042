"""Stores Windsock's own outages, which all engines share."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.outages import Outage
from airflow_windsock.store.key_values import StoredValue
from airflow_windsock.store.outbox import Addressed
from airflow_windsock.store.tables import outbox

OF_ALL_RULES: StoredValue[Outage | None] = StoredValue("outage", Outage | None)
OF_SOME_RULES: StoredValue[Outage | None] = StoredValue("partial_outage", Outage | None)


def untried(db: Connection, addressed: Sequence[Addressed]) -> dict[int, Addressed]:
    """Returns, by row id, those of the messages that wait in the outbox for their first attempt."""
    by_key = {(each.message_id, *each.lane): each for each in addressed}
    query = sa.select(outbox.c.id, outbox.c.message_id, outbox.c.receiver, outbox.c.channel).where(
        outbox.c.thread.in_({each.message.thread for each in addressed}),
        outbox.c.status == "pending",
        outbox.c.attempts == 0,
    )
    return {id: by_key[tuple(key)] for id, *key in db.execute(query) if tuple(key) in by_key}
