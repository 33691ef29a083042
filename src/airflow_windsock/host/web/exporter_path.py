"""Serves metrics at airflow-exporter's path, ahead of Airflow's routing.

A mounted route would hide the exporter's own, and could not come and go with the configuration.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from airflow_windsock.host.version import is_airflow_3

PATHS = ("/admin/metrics", "/admin/metrics/")

# Makes a function from a request's headers to a Starlette response, or to None to let the request pass.
MakeScrape = Callable[[], Callable[[Mapping[str, str]], Any]]


def fastapi_root_middlewares(make_scrape: MakeScrape) -> list[Any]:
    if not is_airflow_3():
        return []
    import anyio
    from starlette.datastructures import Headers

    scraper = cache(make_scrape)

    class ExporterPath:
        def __init__(self, app: Any) -> None:
            self._app = app
            self._readers = anyio.CapacityLimiter(2)  # a store that hangs must not starve Airflow's routes

        async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
            response = None
            path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
            if scope.get("method") == "GET" and path in PATHS:
                headers = Headers(scope=scope)
                response = await anyio.to_thread.run_sync(scraper(), headers, limiter=self._readers)
            await (response or self._app)(scope, receive, send)

    return [{"name": "Windsock at airflow-exporter's path", "middleware": ExporterPath}]


def flask_blueprints(make_scrape: MakeScrape) -> list[Any]:
    if is_airflow_3():
        return []
    from flask import Blueprint, Response, current_app, request, session

    scraper = cache(make_scrape)

    def answer() -> Any:
        if request.method != "GET" or request.path not in PATHS or not (found := scraper()(request.headers)):
            return None
        if current_app.config["SESSION_COOKIE_NAME"] not in request.cookies:
            session.clear()  # or Airflow would keep a row in its session table for every scrape
        return Response(found.body, found.status_code, found.headers.items())

    blueprint = Blueprint("windsock_exporter_path", __name__)
    blueprint.before_app_request(answer)
    return [blueprint]
