"""Calls Airflow's own REST API as a request's user, within the server's process.

Airflow then checks the user's permissions and writes its audit log, as for any other client.
"""

import json
from collections.abc import Callable, Mapping
from contextvars import Context
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
import httpx
from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from airflow_windsock.host.version import is_airflow_3
from airflow_windsock.host.web.auth import token_of

# A key of the ASGI scope on Airflow 3, and of the WSGI environment on 2. No client can set it.
_SERVER = "windsock.server"


class RestAnswer(NamedTuple):
    status: int
    text: str


# Posts JSON to a path that follows /api/v1 or /api/v2. It blocks, so it is for the threads that run views.
RestPost = Callable[[str, Mapping[str, Any]], RestAnswer]


def poster_for(request: Request) -> RestPost:
    if is_airflow_3():
        return lambda path, body: anyio.from_thread.run(_post_to_api_server, request, path, body)
    app, environ = request.scope["wsgi_environ"][_SERVER]
    # In the present context, Flask would share the outer request's state, which is another thread's.
    return lambda path, body: Context().run(_post_to_webserver, app, environ, path, body)


class NoteServer:
    """Middleware that notes Airflow 3's app in the scope, where a mounted app replaces it with itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[_SERVER] = scope["app"]
        await self._app(scope, receive, send)


def webserver_entry() -> dict[str, Any]:
    """Return what `poster_for` needs in the WSGI environment. It runs in Airflow 2's request context."""
    from flask import current_app, request

    app: Any = current_app
    return {_SERVER: (app._get_current_object(), request.environ)}


async def _post_to_api_server(request: Request, path: str, body: Mapping[str, Any]) -> RestAnswer:
    server, token = request.scope[_SERVER], await token_of(request)
    url = request.url.replace(path=quote(f"{server.root_path}/api/v2{path}"), query="")
    headers = {"Authorization": f"Bearer {token}"} if token else {}  # Airflow 3.0 takes no cookie
    async with httpx.AsyncClient(transport=httpx.ASGITransport(server, raise_app_exceptions=False)) as client:
        response = await client.post(str(url), json=body, headers=headers)
    return RestAnswer(response.status_code, response.text)


def _post_to_webserver(app: Any, outer: Mapping[str, Any], path: str, body: Mapping[str, Any]) -> RestAnswer:
    from flask import Flask, Response

    content = json.dumps(body).encode()
    environ = {
        **outer,  # with the user's cookie or password
        "REQUEST_METHOD": "POST",
        "PATH_INFO": f"/api/v1{path}".encode().decode("latin-1"),
        "QUERY_STRING": "",
        "CONTENT_TYPE": "application/json",
        "CONTENT_LENGTH": str(len(content)),
        "HTTP_ACCEPT": "application/json",
        "wsgi.input": BytesIO(content),
    }
    # Not the app itself, whose middleware has taken the path's prefix off already.
    response = Response.from_app(partial(Flask.wsgi_app, app), environ, buffered=True)
    return RestAnswer(response.status_code, response.get_data(as_text=True))
