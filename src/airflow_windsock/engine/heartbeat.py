"""Pings a dead-man's switch, which notices when Windsock itself has stopped."""

import logging
from datetime import datetime
from threading import Thread

import httpx

from airflow_windsock.base.clock import Every
from airflow_windsock.config import Heartbeat

log = logging.getLogger(__name__)

TIMEOUT = 10


class Pinger:
    def __init__(self) -> None:
        self._pings = Every(Heartbeat().every)
        self._thread: Thread | None = None

    def ping(self, heartbeat: Heartbeat, now: datetime) -> None:
        """Returns at once."""
        self._pings.period = heartbeat.every
        if heartbeat.url and self._pings.is_due(now) and not (self._thread and self._thread.is_alive()):
            self._pings.done(now)
            self._thread = Thread(
                target=_get, args=[heartbeat.url.get_secret_value()], name="heartbeat", daemon=True
            )
            self._thread.start()


def _get(url: str) -> None:
    # The address is the secret, and errors quote it.
    try:
        with httpx.stream("GET", url, timeout=TIMEOUT) as response:
            if not response.is_success:
                log.warning("heartbeat.url answered %s.", response.status_code)
    except Exception as error:
        log.warning("Cannot reach heartbeat.url: %s.", type(error).__name__)
