"""Stores the conditions' occurrences in progress, and what their evaluator keeps between polls."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions.causes import AtRiskByFailure, DagForecast
from airflow_windsock.alerts.conditions.failed_runs import FailureLog
from airflow_windsock.alerts.conditions.first_seen import FirstSeenTimes, PollingUptime
from airflow_windsock.alerts.conditions.occurrences import Occurrence, Occurrences
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.key_values import StoredValue
from airflow_windsock.store.statements import batches, delete, upsert
from airflow_windsock.store.tables import spells

CODEC: Codec[Occurrence] = Codec(Occurrence)
POLLING_UPTIME: StoredValue[PollingUptime] = StoredValue("vigil", PollingUptime)
FIRST_SEEN: StoredValue[FirstSeenTimes] = StoredValue("sightings", FirstSeenTimes)
# None without a deadline rule.
FAILURE_LOG: StoredValue[FailureLog | None] = StoredValue("failure_log", FailureLog | None)
AT_RISK: StoredValue[AtRiskByFailure] = StoredValue("at_risk", AtRiskByFailure)
_Forecasts = dict[str, dict[str, DagForecast]]  # by rule and DAG
FORECASTS: StoredValue[_Forecasts] = StoredValue("forecasts", _Forecasts)


def load(db: Connection) -> dict[str, Occurrence]:
    return {row.id: CODEC.load(row.body) for row in db.execute(sa.select(spells))}


def several(db: Connection, keys: Collection[str]) -> dict[str, Occurrence]:
    rows = (
        row for some in batches(keys) for row in db.execute(sa.select(spells).where(spells.c.id.in_(some)))
    )
    return {row.id: CODEC.load(row.body) for row in rows}


def save(db: Connection, before: Occurrences, after: Occurrences) -> None:
    changed = {key: occurrence for key, occurrence in after.items() if occurrence is not before.get(key)}
    upsert(db, spells, [{"id": key, "body": CODEC.dump(occurrence)} for key, occurrence in changed.items()])
    delete(db, spells.c.id, before.keys() - after.keys())
