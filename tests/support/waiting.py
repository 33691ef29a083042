"""Waiting for a condition, so that no test sleeps for a fixed time."""

import time


def wait_for(condition, what, timeout=30, interval=0.1):
    """Return the first truthy value of `condition()`; fail, naming `what`, if none comes in time."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}; last saw {value!r}")
        time.sleep(interval)
    return value
