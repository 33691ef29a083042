"""Pings a dead-man's switch, which notices when Windsock itself has stopped."""

import logging
from datetime import datetime
from threading import Thread

import httpx

from airflow_windsock.config import Heartbeat
from airflow_windsock.engine.steps import Step

log = logging.getLogger(__name__)

TIMEOUT = 10


class Pinger:
    """Requests `heartbeat.url` once in each period, in a thread, so that the pass never waits for it."""

    def __init__(self) -> None:
        self.step = Step("ping heartbeat.url", Heartbeat().every)
        self._thread = Thread()

    def ping(self, heartbeat: Heartbeat, now: datetime) -> None:
        self.step.period = heartbeat.every
        if (url := heartbeat.url) and not self._thread.is_alive():
            self.step.run(now, lambda: self._start(url.get_secret_value()))

    def _start(self, url: str) -> None:
        self._thread = Thread(target=_get, args=[url], name="heartbeat", daemon=True)
        self._thread.start()


def _get(url: str) -> None:
    # The address is the secret, and errors quote it.
    try:
        with httpx.stream("GET", url, timeout=TIMEOUT) as response:
            if not response.is_success:
                log.warning("heartbeat.url answered %s.", response.status_code)
    except Exception as error:
        log.warning("Cannot reach heartbeat.url: %s.", type(error).__name__)
