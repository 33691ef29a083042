"""The pages. They lay out what `views` gives them, and decide nothing about who may see or do what."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from airflow_windsock.model.access import Access
from airflow_windsock.web.backend import Backend
from airflow_windsock.web.pages import alerts, assets, dags, overview, rules, silences
from airflow_windsock.web.pages.errors import not_found
from airflow_windsock.web.pages.page_request import PageRequest
from airflow_windsock.web.security import Authenticator

__all__ = ["not_found", "router"]


def router(backend: Backend, authenticator: Authenticator) -> APIRouter:
    async def admit(request: Request, access: Annotated[Access, Depends(authenticator.page)]) -> None:
        request.state.page_request = PageRequest(request, backend, access)

    routes = APIRouter(include_in_schema=False)
    routes.include_router(assets.routes)
    for page in (overview, alerts, dags, silences, rules):
        routes.include_router(page.routes, dependencies=[Depends(admit)])
    return routes
