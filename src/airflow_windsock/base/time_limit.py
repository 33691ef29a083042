"""Calls a function with a time limit, for code that may hang and cannot be interrupted."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


class TimeLimitError(TimeoutError):
    """The call is still running. A `TimeoutError` that the call itself raised is not one of these."""


def call_within(seconds: float | None, function: Callable[[], T]) -> T:
    """Returns or raises as `function` does, or raises `TimeLimitError`.

    Nothing can stop a thread, so a late call is left to end by itself, and may still take effect.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor's threads would keep the process from ending.
    Thread(target=run, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TimeLimitError(f"it gave no answer within {seconds:g} seconds")
    return outcome.result()
