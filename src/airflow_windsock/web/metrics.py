"""Serves the metrics, at Windsock's own route and at airflow-exporter's path."""

import gzip
import hmac
import logging
from collections.abc import Callable, Mapping

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import gzip_accepted

from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import Clock, wall_clock
from airflow_windsock.config import Config, ConfigError, Metrics
from airflow_windsock.installation import Installation
from airflow_windsock.metrics import exposition
from airflow_windsock.metrics.exporter import ExporterPage
from airflow_windsock.metrics.page import Page

log = logging.getLogger(__name__)

CLOSED = "The metrics are closed. In windsock.yaml, set metrics: {token: ...} or metrics: {public: true}."
WRONG_TOKEN = "Send the token from metrics.token in windsock.yaml, as Authorization: Bearer <token>."

Headers = Mapping[str, str]


def router(installation: Installation, clock: Clock) -> APIRouter:
    routes = APIRouter()
    page = Page()
    # Threads apart from the server's shared pool: a store that hangs must not starve Airflow's own routes.
    readers = anyio.CapacityLimiter(2)

    def scrape(headers: Headers) -> Response:
        try:
            config = installation.config()
            return _refusal(config.metrics, headers) or _serve(page, installation, config, clock, headers)
        except Exception as error:
            return _unavailable(error)

    @routes.get("/metrics", include_in_schema=False)
    async def metrics(request: Request) -> Response:
        return await anyio.to_thread.run_sync(scrape, request.headers, limiter=readers)

    return routes


def exporter(
    installation: Installation | None = None, clock: Clock = wall_clock
) -> Callable[[Headers], Response | None]:
    """Returns the handler for airflow-exporter's path. It returns None to leave a request to Airflow."""
    found = installation or Installation.locate()
    page = ExporterPage()

    def scrape(headers: Headers) -> Response | None:
        try:
            config = found.config()
        except Exception:  # the path is not Windsock's until a configuration says so
            return None
        if not config.metrics.airflow_exporter:
            return None
        refusal = _refusal(config.metrics, headers) if config.metrics.airflow_exporter_needs_token else None
        try:
            return refusal or _serve(page, found, config, clock, headers)
        except Exception as error:
            return _unavailable(error)

    return scrape


def _serve(
    page: Page | ExporterPage, installation: Installation, config: Config, clock: Clock, headers: Headers
) -> Response:
    content_type = exposition.content_type_for(headers.get("Accept", ""))
    body = exposition.write(page.read(installation.store(), config, clock()), content_type)
    sent = {"Vary": "Accept, Accept-Encoding"}
    if gzip_accepted(headers.get("Accept-Encoding", "")):
        body, sent["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
    return Response(body, media_type=content_type, headers=sent)


def _refusal(access: Metrics, headers: Headers) -> Response | None:
    if access.public:
        return None
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    if access.token and scheme.lower() == "bearer":
        expected = access.token.get_secret_value().encode()
        if hmac.compare_digest(token.strip().encode("latin-1"), expected):
            return None
    return PlainTextResponse(WRONG_TOKEN if access.token else CLOSED, 401, {"WWW-Authenticate": "Bearer"})


def _unavailable(error: Exception) -> Response:
    if isinstance(error, ConfigError):
        return PlainTextResponse("The configuration is broken. Run `windsock check`.", 503)
    log.warning("Windsock cannot serve its metrics: %s", safe_errors.describe(error))
    return PlainTextResponse("The store is not available. See `windsock status`.", 503)
