"""Builds the list of maintenance windows, for the silences page and the API."""

from dataclasses import dataclass
from datetime import datetime

from airflow_windsock.alerts.matching import globs_of
from airflow_windsock.alerts.silences import Maintenance
from airflow_windsock.views.silences import stays_within
from airflow_windsock.views.viewer import Viewer


@dataclass(frozen=True, kw_only=True)
class MaintenanceView:
    name: str
    match: dict[str, list[str]]  # empty if it covers everything
    active: bool
    starts_at: datetime  # of the hours that are on now, or else of the next
    ends_at: datetime


@dataclass(frozen=True)
class MaintenanceList:
    windows: list[MaintenanceView]  # the soonest first


def list_maintenance(viewer: Viewer) -> MaintenanceList:
    """List the windows. A limited viewer does not get those whose globs could name other teams' DAGs."""
    windows = [_view(window, viewer.now) for window in viewer.policy.maintenance]
    visible = [each for each in windows if not each.match or stays_within(each.match, viewer.access.readable)]
    return MaintenanceList(sorted(visible, key=lambda window: window.starts_at))


def _view(window: Maintenance, now: datetime) -> MaintenanceView:
    hours = window.hours
    active = hours.contains(now)
    starts_at = hours.last_start(now) if active else hours.next_start(now)
    ends_at = hours.next_change(starts_at)
    for _ in hours.days:  # whole days in a row, such as a weekend, are one stretch
        if hours.contains(ends_at):
            ends_at = hours.next_change(ends_at)
    return MaintenanceView(
        name=window.name,
        match=globs_of(window.match),
        active=active,
        starts_at=starts_at,
        ends_at=ends_at,
    )
