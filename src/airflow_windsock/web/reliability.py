"""What the reliability page and its API routes share: their parameters, and the answer in CSV."""

from typing import Annotated, Any

from fastapi import Depends, Query, Response

from airflow_windsock.views.reliability import ReliabilityPeriod, SortKey, SortOrder, reliability
from airflow_windsock.views.reliability_csv import as_csv
from airflow_windsock.views.viewer import Viewer


async def _choices(
    period: ReliabilityPeriod = "30d",
    since: Annotated[str | None, Query(description="The first day, such as 2026-03-01.")] = None,
    until: Annotated[str | None, Query(description="The last day. By default today.")] = None,
    owner: str | None = None,
    tag: str | None = None,
    sort: SortKey = "success_rate",
    order: Annotated[SortOrder | None, Query(description="By default the worst come first.")] = None,
) -> dict[str, Any]:
    return {
        "period": period,
        "since": since,
        "until": until,
        "owner": owner,
        "tag": tag,
        "sort": sort,
        "order": order,
    }


ReliabilityChoices = Annotated[dict[str, Any], Depends(_choices)]


class CsvResponse(Response):
    media_type = "text/csv"


def csv_download(viewer: Viewer, choices: dict[str, Any]) -> CsvResponse:
    view = reliability(viewer, **choices, limit=None)
    disposition = f'attachment; filename="reliability-{view.since}-to-{view.until}.csv"'
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    return CsvResponse(as_csv(view).encode("utf-8-sig"), headers={"Content-Disposition": disposition})
