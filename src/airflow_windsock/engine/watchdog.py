"""Ends an engine's process that hangs, so that whatever started it can start another."""

import faulthandler
import time
from collections.abc import Callable
from threading import Thread

LONGEST_HANG = 360  # seconds; long enough for the engine to have sent the self-alert
CHECK_EVERY = 5


def exit_on_hang(idle_seconds: Callable[[], float], limit: float = LONGEST_HANG) -> None:
    """Prints every thread's stack and exits with 1 once `idle_seconds` reaches the limit.

    The timer is `faulthandler`'s, which also runs out while a call in C keeps every Python thread waiting.
    """

    def reset_timer() -> None:
        while (left := limit - idle_seconds()) > 0:
            faulthandler.dump_traceback_later(left, exit=True)
            time.sleep(CHECK_EVERY)

    Thread(target=reset_timer, name="watchdog", daemon=True).start()
