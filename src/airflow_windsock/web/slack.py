"""This route receives clicks on Slack's posts. It checks Slack's signature, not a login."""

import hmac
import json
import re
from datetime import datetime
from urllib.parse import parse_qs

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect

from airflow_windsock.base.clock import Clock
from airflow_windsock.config import ConfigError
from airflow_windsock.host import settings as host
from airflow_windsock.installation import Installation
from airflow_windsock.notifiers.slack import app
from airflow_windsock.services.slack_clicks import MAX_AGE, TIME_LIMIT, ClickHandler
from airflow_windsock.services.slack_receivers import receivers_with_buttons

THREADS = 10
ANSWER_WITHIN = TIME_LIMIT + 0.3  # seconds, with the wait for the body and for a thread


def router(installation: Installation, clock: Clock) -> APIRouter:
    routes = APIRouter()
    # Not the server's shared pool: a store that hangs must not starve Airflow's own routes.
    threads = anyio.CapacityLimiter(THREADS)

    @routes.post("/slack", include_in_schema=False)
    async def slack(request: Request) -> Response:
        body = None
        try:
            with anyio.fail_after(ANSWER_WITHIN):
                body = await request.body()
                arguments = (installation, request.headers, body, clock())
                return await anyio.to_thread.run_sync(
                    _respond, *arguments, abandon_on_cancel=True, limiter=threads
                )
        except (TimeoutError, ClientDisconnect):
            return PlainTextResponse("The body did not arrive.", 408) if body is None else _unavailable()
        except (ConfigError, SQLAlchemyError):  # a broken file's last good copy is in the store
            return _unavailable()

    return routes


def _respond(installation: Installation, headers: Headers, body: bytes, now: datetime) -> Response:
    secrets = {
        name: (settings, settings.signing_secret.get_secret_value())
        for name, settings in receivers_with_buttons(installation.config()).items()
        if settings.signing_secret
    }
    if not secrets:
        return PlainTextResponse("No receiver has a signing_secret.", 404)
    sent_at, signature = headers.get(app.TIME_HEADER, ""), headers.get(app.SIGNATURE_HEADER, "")
    if not signature and b"ssl_check=1" in body.split(b"&"):  # Slack's test of the certificate
        return Response()
    if not re.fullmatch("[0-9]{1,12}", sent_at) or not re.fullmatch("v0=[0-9a-f]{64}", signature):
        return PlainTextResponse("The request is not signed.", 401)
    if abs(now.timestamp() - int(sent_at)) > MAX_AGE.total_seconds():
        return PlainTextResponse("The request's time is over five minutes from the server's.", 401)
    receivers = {
        name: settings
        for name, (settings, secret) in secrets.items()
        if hmac.compare_digest(signature, app.signature(secret, sent_at, body))
    }
    if not receivers:
        return PlainTextResponse("The signature is not that of any receiver's signing_secret.", 401)
    try:
        form = parse_qs(body.decode())
        payload = {} if "ssl_check" in form else json.loads(form["payload"][0])
    except (ValueError, KeyError, RecursionError):
        return PlainTextResponse("The body is not one of Slack's interactions.", 400)
    is_handled = ClickHandler(installation.store(), receivers, host).handle(payload, now)
    return Response() if is_handled else _unavailable()


def _unavailable() -> Response:
    return PlainTextResponse('The click could not be stored. See "windsock doctor".', 503)
