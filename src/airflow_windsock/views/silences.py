"""Lists, adds, previews and expires silences, within the viewer's permissions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import get_args

from airflow_windsock.alerts.matching import globs_of
from airflow_windsock.alerts.rules import Severity
from airflow_windsock.alerts.silences import Silence
from airflow_windsock.config.lint import match_mistakes
from airflow_windsock.model.access import Dags
from airflow_windsock.services import operations
from airflow_windsock.services.operations import GlobsByLabel
from airflow_windsock.store.queries import alert_lists
from airflow_windsock.store.queries.alert_lists import AlertFilter
from airflow_windsock.views.alert_list import PAGE, AlertSummary, contents, filter_for
from airflow_windsock.views.viewer import ForbiddenError, Viewer

ENDED_SHOWN_FOR = timedelta(days=7)
MOST_PREVIEWED = 200  # open alerts that a preview examines
MOST_LISTED = 20
NEEDS_RIGHTS = (
    "A silence needs the right to edit every DAG that it can cover. "
    "Give each dag_id in full, and only those that you may edit."
)


@dataclass(frozen=True, kw_only=True)
class SilenceView:
    id: int
    match: dict[str, list[str]]
    author: str
    comment: str
    starts_at: datetime
    ends_at: datetime
    until_success: bool
    active: bool
    upcoming: bool  # it starts later
    may_expire: bool


@dataclass(frozen=True)
class SilenceList:
    silences: list[SilenceView]  # the active, the upcoming and the ended ones, each the newest first
    total_entries: int


@dataclass(frozen=True, kw_only=True)
class Preview:
    allowed: bool  # the viewer may make it
    warnings: list[str]  # why it may cover less than was meant
    dag_ids: list[str]  # the first of the DAGs that it can cover
    dag_count: int
    alerts: list[AlertSummary]  # the first of the open alerts that it would cover
    alert_count: int
    complete: bool  # if not, there are too many alerts to examine, and it may cover more


def list_silences(viewer: Viewer, *, ended: bool = False, limit: int = PAGE, offset: int = 0) -> SilenceList:
    since = viewer.now - ENDED_SHOWN_FOR if ended else viewer.now
    found = visible(viewer, operations.list_silences(viewer.store, since))
    found.sort(key=lambda silence: (silence.active, silence.upcoming, silence.id), reverse=True)
    return SilenceList(found[offset : offset + limit], len(found))


def get_silence(viewer: Viewer, silence_id: int) -> SilenceView:
    silence = operations.find_silence(viewer.store, silence_id)
    if silence is None or not stays_within(globs_of(silence.match), viewer.access.readable):
        raise operations.NotFoundError(f"There is no silence {silence_id}.")
    return _view(viewer, silence)


def add_silence(
    viewer: Viewer,
    match: GlobsByLabel,
    comment: str,
    *,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    until_success: bool = False,
) -> SilenceView:
    if not may_silence(viewer, match):
        raise ForbiddenError(NEEDS_RIGHTS)
    silence = operations.add_silence(
        viewer.store,
        operations.matcher(match),
        viewer.access.user,
        comment,
        viewer.now,
        starts_at=starts_at,
        ends_at=ends_at,
        until_success=until_success,
    )
    return _view(viewer, silence)


def expire_silence(viewer: Viewer, silence_id: int) -> None:
    if not may_silence(viewer, get_silence(viewer, silence_id).match):
        raise ForbiddenError("That needs the right to edit every DAG that the silence can cover.")
    operations.expire_silence(viewer.store, silence_id, viewer.access.user, viewer.now)


def preview_silence(viewer: Viewer, match: GlobsByLabel) -> Preview:
    matcher = operations.matcher(match)
    reach = viewer.reach(matcher)
    with viewer.store.reading() as db:
        rules = alert_lists.count_by(db, "rule", AlertFilter(), "open")
        candidates = replace(
            filter_for(viewer, reach),
            rules=[rule for rule in rules if matcher.allows("rule", rule)],
            severities=[each for each in get_args(Severity) if matcher.allows("severity", each)],
        )
        alerts = alert_lists.page(db, candidates, "open", MOST_PREVIEWED + 1, 0)
        inside = contents(db, viewer, alerts[:MOST_PREVIEWED])
    covered = [each.summary for each in inside if any(map(matcher.matches, each.alerted))]
    dag_ids = [dag_id for dag_id in viewer.dags if reach is None or dag_id in reach]
    return Preview(
        allowed=may_silence(viewer, match),
        # The warning for a mistyped rule suggests rule names, which may be other teams'.
        warnings=list(match_mistakes(None if viewer.is_limited else viewer.policy, matcher)),
        dag_ids=dag_ids[:MOST_LISTED],
        dag_count=len(dag_ids),
        alerts=covered[:MOST_LISTED],
        alert_count=len(covered),
        complete=len(alerts) <= MOST_PREVIEWED,
    )


def may_silence(viewer: Viewer, match: GlobsByLabel) -> bool:
    return stays_within(match, viewer.access.editable)


def visible(viewer: Viewer, silences: Iterable[Silence]) -> list[SilenceView]:
    """Return the silences that name only readable DAGs. Wider ones could reveal other teams' DAGs."""
    readable = viewer.access.readable
    return [_view(viewer, each) for each in silences if stays_within(globs_of(each.match), readable)]


def stays_within(match: GlobsByLabel, dags: Dags) -> bool:
    """Return whether `match` lists only ids in `dags`. A glob, tag or owner could later match any DAG."""
    named = match.get("dag_id")
    return dags is None or bool(named and dags.issuperset(named))


def _view(viewer: Viewer, silence: Silence) -> SilenceView:
    match = globs_of(silence.match)
    return SilenceView(
        id=silence.id,
        match=match,
        author=silence.author,
        comment=silence.comment,
        starts_at=silence.starts_at,
        ends_at=silence.ends_at,
        until_success=silence.until_success,
        active=silence.is_active(viewer.now),
        upcoming=silence.is_upcoming(viewer.now),
        may_expire=viewer.now < silence.ends_at and may_silence(viewer, match),
    )
