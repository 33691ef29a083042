"""The metrics route."""

import hmac
import logging

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from airflow_windsock import faults
from airflow_windsock.clock import Clock
from airflow_windsock.config import ConfigError, Metrics
from airflow_windsock.installation import Installation
from airflow_windsock.metrics import page

log = logging.getLogger(__name__)

CLOSED = "The metrics are closed. In windsock.yaml, set metrics: {token: ...} or metrics: {public: true}."
WRONG_TOKEN = "Send the token from metrics.token in windsock.yaml, as Authorization: Bearer <token>."


def router(installation: Installation, clock: Clock) -> APIRouter:
    routes = APIRouter()
    # Threads apart from the server's shared pool: a store that hangs must not starve Airflow's own routes.
    readers = anyio.CapacityLimiter(2)

    def scrape(authorization: str) -> Response:
        try:
            config = installation.config()
            if refusal := _refusal(config.metrics, authorization):
                return PlainTextResponse(refusal, 401, headers={"WWW-Authenticate": "Bearer"})
            return Response(page.render(installation.store(), config, clock()), media_type=page.CONTENT_TYPE)
        except ConfigError:
            return PlainTextResponse("The configuration is broken. Run `windsock check`.", 503)
        except Exception as error:
            log.warning("Windsock cannot serve its metrics: %s", faults.describe(error))
            return PlainTextResponse("The store is not available. See `windsock status`.", 503)

    @routes.get("/metrics", include_in_schema=False)
    async def metrics(request: Request) -> Response:
        authorization = request.headers.get("Authorization", "")
        return await anyio.to_thread.run_sync(scrape, authorization, limiter=readers)

    return routes


def _refusal(access: Metrics, authorization: str) -> str | None:
    if access.public:
        return None
    if access.token is None:
        return CLOSED
    scheme, _, token = authorization.partition(" ")
    fits = hmac.compare_digest(token.strip().encode("latin-1"), access.token.get_secret_value().encode())
    return None if fits and scheme.lower() == "bearer" else WRONG_TOKEN
