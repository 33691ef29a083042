"""These routes list, acknowledge and close alerts."""

from typing import Literal

from fastapi import APIRouter, Response

from airflow_windsock.alerts.rules import Severity
from airflow_windsock.store.queries.alert_lists import AlertState
from airflow_windsock.views import alert_detail, alert_list
from airflow_windsock.views.alert_detail import AlertDetail
from airflow_windsock.views.alert_list import PAGE, AlertList
from airflow_windsock.web.api.errors import ApiRoute
from airflow_windsock.web.api.inputs import PageLimit, PageOffset, Remark
from airflow_windsock.web.backend import Caller, CurrentCaller

_RECORDED = {"model": AlertDetail, "description": "Recorded. An engine will carry it out when one runs."}

routes = APIRouter(prefix="/alerts", tags=["alerts"], route_class=ApiRoute)


@routes.get("", operation_id="list_alerts")
async def list_alerts(
    caller: CurrentCaller,
    state: AlertState = "open",
    dag_id: str | None = None,
    task_id: str | None = None,
    owner: str | None = None,
    tag: str | None = None,
    severity: Severity | None = None,
    rule: str | None = None,
    limit: PageLimit = PAGE,
    offset: PageOffset = 0,
) -> AlertList:
    """List alerts, open ones by severity and then newest first. Filters take whole values, not globs."""
    return await caller.call(
        alert_list.list_alerts,
        state=state,
        dag_id=dag_id,
        task_id=task_id,
        owner=owner,
        tag=tag,
        severity=severity,
        rule=rule,
        limit=limit,
        offset=offset,
    )


@routes.get("/{alert_id}", operation_id="get_alert")
async def get_alert(caller: CurrentCaller, alert_id: int) -> AlertDetail:
    """Get an alert with its failures, tries, timeline and deliveries."""
    return await caller.call(alert_detail.get_alert, alert_id)


@routes.post("/{alert_id}/acknowledge", operation_id="acknowledge_alert", responses={202: _RECORDED})
async def acknowledge(
    caller: CurrentCaller, alert_id: int, response: Response, remark: Remark | None = None
) -> AlertDetail:
    """Acknowledge an alert, which stops its reminders and its escalation."""
    return await _act(caller, "ack", alert_id, response, remark)


@routes.post("/{alert_id}/close", operation_id="close_alert", responses={202: _RECORDED})
async def close(
    caller: CurrentCaller, alert_id: int, response: Response, remark: Remark | None = None
) -> AlertDetail:
    """Close an alert. A further failure opens a new alert."""
    return await _act(caller, "close", alert_id, response, remark)


async def _act(
    caller: Caller, verb: Literal["ack", "close"], alert_id: int, response: Response, remark: Remark | None
) -> AlertDetail:
    is_done = await caller.call(alert_detail.act, verb, alert_id, remark.comment if remark else "")
    response.status_code = 200 if is_done else 202
    return await caller.call(alert_detail.get_alert, alert_id)
