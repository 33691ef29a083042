"""Ends an engine's process that hangs, so that whatever started it can start another."""

import faulthandler
import time
from collections.abc import Callable
from threading import Thread

LONGEST_HANG = 360  # seconds; long enough for the engine to have told people of it
CHECK_EVERY = 5


def exit_on_hang(idle_seconds: Callable[[], float], limit: float = LONGEST_HANG) -> None:
    """Once `idle_seconds` reaches the limit, prints where each thread stands and exits with 1.

    The timer is `faulthandler`'s, which also runs out while a call in C keeps every Python thread waiting.
    """

    def wind_up() -> None:
        while (left := limit - idle_seconds()) > 0:
            faulthandler.dump_traceback_later(left, exit=True)
            time.sleep(CHECK_EVERY)

    Thread(target=wind_up, name="watchdog", daemon=True).start()
