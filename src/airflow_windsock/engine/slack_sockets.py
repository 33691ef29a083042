"""Keeps the active engine connected to each Slack app that uses Socket Mode."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from airflow_windsock.base.clock import Clock
from airflow_windsock.base.suggestions import quoted
from airflow_windsock.config import Config
from airflow_windsock.engine.steps import PartialError, Step
from airflow_windsock.notifiers.channel import Host
from airflow_windsock.notifiers.slack.settings import Bot, SlackSettings, resolve_bot
from airflow_windsock.services.slack_receivers import receivers_with_buttons
from airflow_windsock.store.database import SILENCE_SECONDS
from airflow_windsock.store.leases import Lease

if TYPE_CHECKING:
    from airflow_windsock.notifiers.slack.socket_mode import SocketListener

CHECK_EVERY = timedelta(seconds=1)
# An engine that cannot reach the store never learns of its successor, and would lose half of the clicks.
LONGEST_UNRENEWED = 2 * SILENCE_SECONDS


class SlackSockets:
    """One listener for each `app_token`. Slack sends a click to any one of an app's connections."""

    def __init__(self, lease: Lease, host: Host, clock: Clock) -> None:
        self.step = Step("listen to Slack", CHECK_EVERY)
        self._lease = lease
        self._host = host
        self._clock = clock
        self._receivers: dict[str, dict[str, SlackSettings]] = {}  # by app token, then by name
        self._listeners: dict[str, SocketListener] = {}

    def follow(self, config: Config, now: datetime) -> None:
        """Starts and stops listeners as the configuration changes, and notes their faults. Does no I/O."""
        self.step.run(now, lambda: self._follow(config))

    def stop(self) -> None:
        while self._listeners:
            self._listeners.popitem()[1].stop()

    def _follow(self, config: Config) -> None:
        receivers: dict[str, dict[str, SlackSettings]] = defaultdict(dict)
        for name, settings in receivers_with_buttons(config).items():
            if settings.app_token:
                receivers[settings.app_token.get_secret_value()][name] = settings
        for token in self._listeners.keys() - receivers.keys():
            self._listeners.pop(token).stop()
        self._receivers = dict(receivers)
        for token in receivers.keys() - self._listeners.keys():
            self._listeners[token] = self._listen(token)
        errors = {
            f"take Slack's clicks for {', '.join(map(quoted, receivers[token]))}": error
            for token, listener in self._listeners.items()
            if (error := listener.error)
        }
        if errors:
            raise PartialError(errors)

    def _listen(self, token: str) -> "SocketListener":
        # An engine without Socket Mode should not wait for slack-sdk to load.
        from airflow_windsock.notifiers.slack.socket_mode import SocketListener
        from airflow_windsock.services.slack_clicks import ClickHandler

        def handle(payload: object) -> bool:
            receivers = self._receivers.get(token, {})
            return ClickHandler(self._lease.store, receivers, self._host).handle(payload, self._clock())

        return SocketListener(partial(self._bot, token), token, handle, self._is_active)

    def _is_active(self) -> bool:
        return self._lease.seconds_since_renewal() < LONGEST_UNRENEWED

    def _bot(self, token: str) -> Bot:
        """Returns a bot of the app, for its API address and proxy."""
        return resolve_bot(next(iter(self._receivers[token].values())), self._host)
