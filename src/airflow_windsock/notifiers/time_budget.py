"""This module limits the time that the requests of one send take together."""

import time

TIME_LIMIT = 10.0  # seconds


class TimeBudget:
    def __init__(self) -> None:
        self._ends_at = time.monotonic() + TIME_LIMIT

    def remaining(self) -> float:
        """Returns the seconds left, for a socket's timeout. With none left, it raises as a socket would."""
        seconds = self._ends_at - time.monotonic()
        if seconds <= 0:
            raise TimeoutError("timed out")
        return seconds
