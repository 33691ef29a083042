"""The one app that serves every route, on Airflow 2 and 3."""

from fastapi import FastAPI

from airflow_windsock.clock import Clock, wall_clock
from airflow_windsock.installation import Installation
from airflow_windsock.web import ingest, metrics


def create_app(installation: Installation | None = None, clock: Clock = wall_clock) -> FastAPI:
    """Does no I/O."""
    installation = installation or Installation.locate()
    app = FastAPI(title="Windsock", openapi_url=None)
    app.include_router(ingest.router(installation))
    app.include_router(metrics.router(installation, clock))
    return app
