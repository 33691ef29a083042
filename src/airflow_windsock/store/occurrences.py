"""The spells of conditions that are in progress, and what the engine's watch over Airflow remembers."""

from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions.failed_runs import FailureLog
from airflow_windsock.alerts.conditions.first_seen import Sightings, Vigil
from airflow_windsock.alerts.conditions.occurrences import Spell, Spells
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.key_values import Note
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


CODEC: Codec[Spell] = Codec(Spell)
VIGIL: Note[Vigil] = Note("vigil", Vigil)
SIGHTINGS: Note[Sightings] = Note("sightings", Sightings)
FAILURE_LOG: Note[FailureLog | None] = Note("failure_log", FailureLog | None)  # None without a deadline rule
SAMPLE: Note[Sample] = Note("sample", Sample)


def load(db: Connection) -> dict[str, Spell]:
    return {row.id: CODEC.load(row.body) for row in db.execute(sa.select(spells))}


def save(db: Connection, before: Spells, after: Spells) -> None:
    changed = {key: spell for key, spell in after.items() if spell is not before.get(key)}
    upsert(db, spells, [{"id": key, "body": CODEC.dump(spell)} for key, spell in changed.items()])
    for batch in batches(before.keys() - after.keys()):
        db.execute(spells.delete().where(spells.c.id.in_(batch)))
