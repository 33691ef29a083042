"""Builds the view of Windsock's own health."""

from dataclasses import dataclass
from datetime import datetime

from airflow_windsock.services.status import read_status
from airflow_windsock.store import key_values
from airflow_windsock.views import visibility
from airflow_windsock.views.viewer import Viewer


@dataclass(frozen=True, kw_only=True)
class Queue:
    """The messages for one channel of one receiver that are waiting, or that were refused permanently."""

    receiver: str | None  # not for a viewer who is limited to some DAGs
    channel: str
    refused: bool
    messages: int
    oldest_at: datetime
    error: str | None


@dataclass(frozen=True, kw_only=True)
class Health:
    healthy: bool
    configured: bool  # there is a configuration, or there has been one
    config_file: str | None  # where this server looks for it
    rules: int
    engine_alive: bool
    passed_at: datetime | None  # the engine's last whole pass
    known_until: datetime | None  # all that Airflow recorded before this has been counted
    lag_seconds: float | None
    fault: str | None
    config_problem: str | None
    queues: list[Queue]
    rejected_snapshots: int


def health(viewer: Viewer) -> Health:
    file, status = viewer.installation.file, read_status(viewer.installation, viewer.now, alerts=False)
    with viewer.store.reading() as db:
        configured = not file.absent or key_values.ENCRYPTED_CONFIG.get(db) is not None
        engine_status = key_values.ENGINE_STATUS.get(db)
    return Health(
        healthy=status.healthy,
        configured=configured,
        config_file=None if viewer.is_limited else str(file.path),
        rules=status.rules,
        engine_alive=status.engine.alive,
        passed_at=status.engine.passed_at,
        known_until=engine_status.known_until if engine_status else None,
        lag_seconds=status.engine.lag_seconds,
        fault=visibility.fault(viewer, status.engine.fault),
        config_problem=visibility.fault(viewer, status.config_problem) if configured else None,
        queues=[
            Queue(
                receiver=None if viewer.is_limited else each.receiver,
                channel=each.channel,
                refused=each.status == "failed",
                messages=each.messages,
                oldest_at=each.oldest_at,
                error=visibility.fault(viewer, each.error),
            )
            for each in status.backlogs
        ],
        rejected_snapshots=sum(status.rejected_snapshots.values()),
    )
