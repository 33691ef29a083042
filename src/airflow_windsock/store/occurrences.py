"""The spells of conditions that are in progress, and what the engine's watch over Airflow remembers."""

from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions.failed_runs import FailureLog
from airflow_windsock.alerts.conditions.first_seen import FirstSeenTimes, PollingUptime
from airflow_windsock.alerts.conditions.occurrences import Occurrence, Occurrences
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.key_values import StoredValue
from airflow_windsock.store.statements import batches, upsert
from airflow_windsock.store.tables import spells


@dataclass(frozen=True)
class Pool:
    slots: int | None  # None for no limit
    used: int
    wanted: int  # by the tasks that are scheduled


@dataclass(frozen=True)
class Sample:
    """Airflow's state at the last look, from which a scrape takes its gauges. A new field needs a default."""

    running_since: dict[str, datetime] = field(default_factory=dict)  # each DAG's oldest running run
    tasks: dict[str, dict[str, int]] = field(default_factory=dict)  # the active ones, by DAG and state
    queued_since: dict[str, datetime] = field(default_factory=dict)  # each DAG's oldest queued task
    pools: dict[str, Pool] = field(default_factory=dict)
    scheduler_beat_at: datetime | None = None
    import_errors: int | None = None


CODEC: Codec[Occurrence] = Codec(Occurrence)
POLLING_UPTIME: StoredValue[PollingUptime] = StoredValue("vigil", PollingUptime)
FIRST_SEEN: StoredValue[FirstSeenTimes] = StoredValue("sightings", FirstSeenTimes)
FAILURE_LOG: StoredValue[FailureLog | None] = StoredValue(
    "failure_log", FailureLog | None
)  # None without a deadline rule
SAMPLE: StoredValue[Sample] = StoredValue("sample", Sample)


def load(db: Connection) -> dict[str, Occurrence]:
    return {row.id: CODEC.load(row.body) for row in db.execute(sa.select(spells))}


def save(db: Connection, before: Occurrences, after: Occurrences) -> None:
    changed = {key: occurrence for key, occurrence in after.items() if occurrence is not before.get(key)}
    upsert(db, spells, [{"id": key, "body": CODEC.dump(occurrence)} for key, occurrence in changed.items()])
    for batch in batches(before.keys() - after.keys()):
        db.execute(spells.delete().where(spells.c.id.in_(batch)))
