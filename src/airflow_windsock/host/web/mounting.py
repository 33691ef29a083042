"""Mounts one FastAPI app under /windsock, on Airflow 3's API server or on Airflow 2's webserver.

`on_serving` is called with the id of the server's main process, perhaps by each of its workers.
"""

import multiprocessing
import os
import string
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from airflow_windsock.host.urls import PREFIX
from airflow_windsock.host.version import is_airflow_3
from airflow_windsock.host.web.auth import webserver_login
from airflow_windsock.host.web.rest import NoteServer, webserver_entry

METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
# These ask for no login, so none is looked up for them.
WITHOUT_LOGIN = ("ingest", "metrics", "slack", "static")


def fastapi_apps(create_app: Callable[[], FastAPI], on_serving: Callable[[int], None]) -> list[Any]:
    if not is_airflow_3():
        return []
    # uvicorn builds the app in each worker that it spawns; gunicorn builds it once, before it forks.
    parent = multiprocessing.parent_process()
    server = parent.pid if parent and parent.pid else os.getpid()
    app = create_app()
    own_lifespan = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        on_serving(server)
        async with own_lifespan(app):
            yield

    app.router.lifespan_context = lifespan
    return [{"name": "Windsock", "app": app, "url_prefix": PREFIX}]


def fastapi_root_middlewares() -> list[Any]:
    if not is_airflow_3():
        return []
    return [
        {"name": "Windsock without a slash", "middleware": _AddSlash},
        {"name": "Windsock's calls to Airflow's API", "middleware": NoteServer},
    ]


class _AddSlash:
    """Redirects /windsock to /windsock/. Airflow's catch-all route would answer the bare prefix."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] == scope.get("root_path", "") + PREFIX:
            query = scope["query_string"].decode("latin-1")
            app = RedirectResponse(f"{scope['path']}/" + (f"?{query}" if query else ""))
        await app(scope, receive, send)


def flask_blueprints(create_app: Callable[[], FastAPI], on_serving: Callable[[int], None]) -> list[Any]:
    if is_airflow_3():
        return []
    from airflow.www.app import csrf

    blueprint = _forward_to(create_app())
    csrf.exempt(blueprint)  # machines have no CSRF token, and the app guards its own forms
    # Commands such as `airflow sync-perm` build the Flask app too, but not under gunicorn.
    if os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn"):
        on_serving(_gunicorn_master())
    return [blueprint]


def _gunicorn_master() -> int:
    from airflow.configuration import conf

    built_in_worker = conf.getboolean("webserver", "reload_on_plugin_change", fallback=False)
    return os.getppid() if built_in_worker else os.getpid()


def _forward_to(app: Any) -> Any:
    from a2wsgi import ASGIMiddleware
    from flask import Blueprint, Response, current_app, request, session

    @cache
    def bridge() -> Any:
        """Make the bridge on a worker's first request: it runs a thread, which would not survive a fork."""
        return ASGIMiddleware(app)

    def forward(path: str = "") -> Any:
        login = {} if path.partition("/")[0] in WITHOUT_LOGIN else webserver_login()
        if current_app.config["SESSION_COOKIE_NAME"] not in request.cookies:
            session.clear()  # or Airflow would keep a row in its session table for every scrape
            session.modified = False  # or it would delete a cookie that the browser merely held back
        environ = {
            **request.environ,
            **login,
            **webserver_entry(),
            "SCRIPT_NAME": request.environ["SCRIPT_NAME"] + PREFIX,
            # The bridge raises at a path that is not UTF-8, and at a query that is not ASCII.
            "PATH_INFO": request.path.removeprefix(PREFIX).encode().decode("latin-1"),
            "QUERY_STRING": quote(request.query_string, safe=string.punctuation),
        }
        return Response.from_app(bridge(), environ, buffered=True)

    blueprint = Blueprint("windsock", __name__, url_prefix=PREFIX)
    blueprint.add_url_rule("/", view_func=forward, methods=METHODS)
    blueprint.add_url_rule("/<path:path>", view_func=forward, methods=METHODS)
    return blueprint
