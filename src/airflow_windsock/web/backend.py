"""Runs a view on behalf of a request, away from the server's event loop."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

import anyio
from sqlalchemy.exc import SQLAlchemyError

from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import Clock
from airflow_windsock.config import ConfigError
from airflow_windsock.installation import Installation
from airflow_windsock.model.access import Access
from airflow_windsock.services.operations import NotFoundError, RefusedError
from airflow_windsock.store.migrations import NewerStoreError
from airflow_windsock.views.viewer import ForbiddenError, Viewer

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
THREADS = 4


class UnavailableError(RefusedError):
    pass


def status_of(refusal: RefusedError) -> int:
    statuses = {ForbiddenError: 403, NotFoundError: 404, UnavailableError: 503}
    return next((status for kind, status in statuses.items() if isinstance(refusal, kind)), 422)


class Backend:
    def __init__(self, installation: Installation, clock: Clock) -> None:
        self._installation = installation
        self.clock = clock
        # Apart from the server's shared pool: a store that hangs must not starve Airflow's own routes.
        self._threads = anyio.CapacityLimiter(THREADS)

    async def call(
        self, access: Access, view: Callable[Concatenate[Viewer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Raises `RefusedError`, in words for the person who asked."""
        viewer = Viewer(self._installation, access, self.clock())
        try:
            return await anyio.to_thread.run_sync(
                partial(view, viewer, *args, **kwargs), limiter=self._threads
            )
        except ConfigError:
            raise UnavailableError('The configuration is broken. Run "windsock check".') from None
        except (SQLAlchemyError, NewerStoreError, ImportError, OSError) as error:  # ImportError: no driver
            log.warning("Windsock cannot read its store: %s", safe_errors.describe(error))
            raise UnavailableError('The store is not available. See "windsock status".') from None
