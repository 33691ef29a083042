"""The API's routes that only look: the overview, a DAG, the rules and Windsock's health."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from airflow_windsock.base.durations import parse_duration
from airflow_windsock.model.access import Access
from airflow_windsock.services.operations import RefusedError
from airflow_windsock.views import dag, health, overview, rules
from airflow_windsock.views.alert_list import PAGE
from airflow_windsock.views.periods import ViewPeriod
from airflow_windsock.web.api.errors import ApiRoute
from airflow_windsock.web.api.inputs import PageLimit, PageOffset
from airflow_windsock.web.backend import Backend
from airflow_windsock.web.rule_name import RuleNameParameter
from airflow_windsock.web.security import Authenticator


def router(backend: Backend, authenticator: Authenticator) -> APIRouter:
    routes = APIRouter(route_class=ApiRoute)
    user = Depends(authenticator.api)

    @routes.get("/overview", operation_id="get_overview", tags=["overview"])
    async def get_overview(
        access: Annotated[Access, user],
        period: ViewPeriod = "24h",
        dag_id: str | None = None,
        owner: str | None = None,
        tag: str | None = None,
    ) -> overview.Overview:
        """The most urgent alerts, failures over time, the DAGs that fail most and the commonest errors."""
        return await backend.call(
            access, overview.overview, period=period, dag_id=dag_id, owner=owner, tag=tag
        )

    @routes.get("/health", operation_id="get_health", tags=["overview"])
    async def get_health(access: Annotated[Access, user]) -> health.Health:
        """The engine, the configuration and the deliveries. It answers 200 however they are."""
        return await backend.call(access, health.health)

    @routes.get("/dags/{dag_id}", operation_id="get_dag", tags=["dags"])
    async def get_dag(
        access: Annotated[Access, user], dag_id: str, task_id: str | None = None, period: ViewPeriod = "7d"
    ) -> dag.DagView:
        """Its success rate, durations, flaky tasks and alerts, and what each rule makes of it."""
        return await backend.call(access, dag.get_dag, dag_id, task_id=task_id, period=period)

    @routes.get("/rules", operation_id="list_rules", tags=["rules"])
    async def list_rules(
        access: Annotated[Access, user],
        period: ViewPeriod = "7d",
        limit: PageLimit = PAGE,
        offset: PageOffset = 0,
    ) -> rules.RuleList:
        """In the configuration's order, each with its recent firing."""
        return await backend.call(access, rules.list_rules, period=period, limit=limit, offset=offset)

    # A rule's name may hold a slash.
    @routes.get("/rules/{name:path}/backtest", operation_id="backtest_rule", tags=["rules"])
    async def backtest_rule(
        access: Annotated[Access, user],
        name: RuleNameParameter,
        period: ViewPeriod = "7d",
        threshold: Annotated[int | None, Query(description="In place of the rule's own.")] = None,
        within: Annotated[str | None, Query(description="Likewise, such as 30m.")] = None,
    ) -> rules.Backtest:
        """The alerts that it would have opened over the stored events."""
        try:
            window = None if within is None else parse_duration(within)
        except ValueError as error:
            raise RefusedError(f"within: {error}") from None
        return await backend.call(
            access, rules.backtest_rule, name, period=period, threshold=threshold, within=window
        )

    @routes.get("/rules/{name:path}", operation_id="get_rule", tags=["rules"])
    async def get_rule(
        access: Annotated[Access, user], name: RuleNameParameter, period: ViewPeriod = "7d"
    ) -> rules.RuleView:
        return await backend.call(access, rules.get_rule, name, period=period)

    return routes
