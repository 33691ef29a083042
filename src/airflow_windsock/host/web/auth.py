"""Identifies a request's user through Airflow's own login, and returns their `Access`."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import anyio
from fastapi import Request

from airflow_windsock.host.version import is_airflow_3
from airflow_windsock.host.web.permissions import access_of
from airflow_windsock.model.access import Access

TOKEN_COOKIE = "_token"
# Keys of the WSGI environment. A client can set only those that begin with HTTP_.
_BY_SESSION = "windsock.access_by_session"
_BY_REQUEST = "windsock.access_by_request"


async def identify(request: Request) -> Access | None:
    """Return what the request's user may do, or None if nobody is logged in."""
    if not is_airflow_3():
        environ = request.scope.get("wsgi_environ", {})
        by_session = environ.get(_BY_SESSION) if request.cookies else None
        access: Access | None = by_session or environ.get(_BY_REQUEST)
        return access
    user = await _api_server_user(request)
    if user is None:
        return None
    access = await anyio.to_thread.run_sync(_api_server_access, user, limiter=_thread_limiter())
    return _unless_login_needed(user, access)


def webserver_login() -> dict[str, Access | None]:
    """Return what `identify` needs in the WSGI environment. It runs in Airflow 2's request context."""
    from airflow.www.extensions.init_auth_manager import get_auth_manager
    from flask import Response, current_app, session

    manager = get_auth_manager()
    if manager.is_logged_in():
        return {_BY_SESSION: access_of(manager, manager.get_user())}
    # The `default` backend passes everyone but logs nobody in, which leaves them the public role.
    passed = any(each.requires_authentication(Response)().status_code == 200 for each in current_app.api_auth)
    user = manager.get_user()
    if passed and manager.is_logged_in():
        session.clear()  # a password sent to Airflow's own API starts no session either
        return {_BY_REQUEST: access_of(manager, user)}
    return {_BY_REQUEST: _unless_login_needed(user, access_of(manager, user))} if _is_anonymous(user) else {}


async def token_of(request: Request) -> str | None:
    """Return the token of a request to Airflow 3 that `identify` takes: a header's, or else the cookie's."""
    token, _ = await _bearer(request)
    return token or request.cookies.get(TOKEN_COOKIE)


async def _bearer(request: Request) -> tuple[str | None, Any]:
    """Return the first bearer token that is Airflow's, and its user. A proxy may send one of its own."""
    from airflow.api_fastapi.app import get_auth_manager
    from jwt import InvalidTokenError

    for token in _bearer_tokens(request):
        with suppress(InvalidTokenError):
            return token, await get_auth_manager().get_user_from_token(token)
    return None, None


async def _api_server_user(request: Request) -> Any:
    from airflow.api_fastapi.app import get_auth_manager
    from jwt import InvalidTokenError

    token, user = await _bearer(request)
    if token is not None:
        return user
    cookie = request.cookies.get(TOKEN_COOKIE)
    # The authenticator asks again without the cookie, to learn whether the header alone is enough.
    if (cookie or "Authorization" not in request.headers) and (user := _user_from_middleware(request)):
        return user
    if cookie:
        with suppress(InvalidTokenError):
            return await get_auth_manager().get_user_from_token(cookie)
    return None


def _bearer_tokens(request: Request) -> Iterator[str]:
    # With `simple_auth_manager_all_admins`, Airflow adds a header after the client's own.
    for header in request.headers.getlist("Authorization"):
        scheme, _, token = header.partition(" ")
        if scheme.lower() == "bearer":
            yield token.strip()


def _user_from_middleware(request: Request) -> Any:
    """Return the cookie's user as Airflow has refreshed them, or the user for FAB's public role."""
    from airflow.api_fastapi.core_api import security

    mark = getattr(security, "USER_INJECTED_BY_TRUSTED_MIDDLEWARE", None)  # where Airflow has one
    is_marked = getattr(request.state, "user_authenticated_via", None) is mark
    return getattr(request.state, "user", None) if is_marked else None


def _api_server_access(user: Any) -> Access:
    from airflow import settings
    from airflow.api_fastapi.app import get_auth_manager

    try:
        return access_of(get_auth_manager(), user)
    finally:
        settings.Session.remove()  # a manager may have left this thread's session in a transaction


@cache
def _thread_limiter() -> anyio.CapacityLimiter:
    """Return threads apart from the server's shared pool, so that Airflow's routes never wait for ours."""
    return anyio.CapacityLimiter(4)


def _is_anonymous(user: Any) -> bool:
    return bool(getattr(user, "is_anonymous", False))


def _unless_login_needed(user: Any, access: Access) -> Access | None:
    """Return None for an anonymous user who may read nothing, so that they are asked to log in."""
    return None if _is_anonymous(user) and access.readable == frozenset() else access
