"""This module runs one attempt to send, so that it ends in time and raises only `DeliveryError`."""

import logging
from collections.abc import Callable
from typing import TypeVar

from airflow_windsock.base import safe_errors
from airflow_windsock.base.time_limit import TimeLimitError, call_within
from airflow_windsock.notifiers.channel import Channel, DeliveryError

log = logging.getLogger(__name__)

T = TypeVar("T")


def attempt(send: Callable[[], T], limit: float | None = Channel.time_limit) -> T:
    """Calls `send`, and gives up after `limit` seconds. As with a lost reply, the message may still arrive.

    Socket timeouts are not enough, because they never expire while a server sends a byte at a time.
    """
    try:
        return call_within(limit, send)
    except TimeLimitError:
        raise DeliveryError(f"No whole answer came within {limit:g} seconds.") from None
    except DeliveryError:
        raise
    except Exception as error:
        # Only a channel knows which parts of its errors are secret.
        log.error("A channel raised %s\n%s", type(error).__name__, safe_errors.place(error))
        raise DeliveryError(f"The channel raised {type(error).__name__}.") from None
