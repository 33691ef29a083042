"""One attempt at sending, by any channel: it ends in time, and fails only with a `DeliveryError`."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

from airflow_windsock import faults
from airflow_windsock.notifiers import deadline
from airflow_windsock.notifiers.channel import DeliveryError

log = logging.getLogger(__name__)

T = TypeVar("T")


def attempt(send: Callable[[], T]) -> T:
    """Gives up on a send that outlasts its sockets' timeouts, as it does where a server drips bytes.

    Nothing can stop a thread, so that send is left to end by itself. As with a lost reply, it may arrive.
    """
    outcome: Future[T] = Future()
    Thread(target=_run, args=[send, outcome], daemon=True).start()
    limit = 2 * deadline.TIME_LIMIT
    if not wait([outcome], limit).done:
        raise DeliveryError(f"No whole answer came within {limit:g} seconds.")
    return outcome.result()


def _run(send: Callable[[], T], outcome: Future[T]) -> None:
    try:
        outcome.set_result(send())
    except DeliveryError as error:
        outcome.set_exception(error)
    except Exception as error:
        # Only a channel knows which parts of its errors are secret.
        log.error("A channel raised %s\n%s", type(error).__name__, faults.place(error))
        outcome.set_exception(DeliveryError(f"The channel raised {type(error).__name__}."))
