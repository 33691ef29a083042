"""The list of rules, and each rule's page."""

from fastapi import APIRouter, Response

from airflow_windsock.services.operations import RefusedError
from airflow_windsock.views.alert_list import list_alerts
from airflow_windsock.views.periods import Period
from airflow_windsock.views.rules import backtest_rule, get_rule, list_rules
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import Admitted, Name
from airflow_windsock.web.pages.silence_form import typed_duration
from airflow_windsock.web.rule_name import RuleName

ALERTS_SHOWN = 20

routes = APIRouter(route_class=PageRoute)


@routes.get("/rules")
async def show_rules(visit: Admitted, period: Period = "7d") -> Response:
    listed = await visit.ask(list_rules, period=period)
    return await visit.page("rules.html", rules=listed.rules, period=period)


@routes.get("/rules/{name:path}")
async def show_rule(
    visit: Admitted, name: RuleName, period: Period = "7d", threshold: Name = "", within: Name = ""
) -> Response:
    rule, backtest, refusal = await visit.ask(get_rule, name, period=period), None, None
    try:
        backtest = await visit.ask(
            backtest_rule,
            name,
            period=period,
            threshold=_typed_threshold(threshold) if threshold else None,
            within=typed_duration("The window", within) if within else None,
        )
    except RefusedError as error:
        refusal = error
    return await visit.page(
        "rule.html",
        rule=rule,
        period=period,
        listed=await visit.ask(list_alerts, state="all", rule=name, limit=ALERTS_SHOWN),
        typed={"threshold": threshold, "within": within},
        backtest=backtest,
        refusal=refusal,
    )


def _typed_threshold(text: str) -> int:
    if not text.isdecimal():
        raise RefusedError("The threshold must be a whole number, such as 3.")
    return int(text)
