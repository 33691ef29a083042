"""This module keeps a Socket Mode connection to Slack open, over which clicks arrive."""

import json
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event as Signal
from threading import Thread
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from slack_sdk.socket_mode.builtin import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.slack.app import socket_url
from airflow_windsock.notifiers.slack.client import proxy_for
from airflow_windsock.notifiers.slack.settings import Bot

FIRST_BACKOFF = 1.0  # seconds
LONGEST_BACKOFF = 60
LONGEST_RETRY_AFTER = 3600
STEADY_AFTER = 30  # a connection that lasted this long resets the back-off
OVERLAP = 15  # Slack warns about ten seconds before it ends a connection, and may use it until then

_LINK_DISABLED = "Socket Mode is turned off in the Slack app's settings. Turn it on, or remove app_token."
# slack-sdk logs addresses and frames, which hold tickets and response URLs.
_SILENT = logging.Logger("silent")
_SILENT.disabled = True

PayloadHandler = Callable[[object], bool]  # returns whether Slack may be told that the payload arrived


class SocketListener:
    """Listens to one Slack app in a thread of its own, and connects again whenever it has to.

    It holds no connection while `is_active` is false.
    """

    def __init__(
        self, bot: Callable[[], Bot], app_token: str, handle: PayloadHandler, is_active: Callable[[], bool]
    ) -> None:
        self.error: Exception | None = None  # why there is no connection
        self._bot = bot
        self._app_token = app_token
        self._handle = handle
        self._is_active = is_active
        self._stopping = Signal()
        self._clients: list[_Client] = []
        Thread(target=self._run, name="slack-socket", daemon=True).start()

    def stop(self) -> None:
        """Ends the connections at once, so that Slack sends the next click to another engine."""
        self._stopping.set()
        for client in self._clients:
            client.hang_up()

    def _run(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            if not self._is_active():
                self._stopping.wait(0.1)
                continue
            started, retry_after = time.monotonic(), 0.0
            try:
                self._listen()
            except Exception as error:
                self.error = error
                retry_after = (isinstance(error, DeliveryError) and error.retry_after) or 0
            failures = 0 if time.monotonic() - started >= STEADY_AFTER else failures + 1
            backoff = min(FIRST_BACKOFF * 2 ** min(failures - 1, 16), LONGEST_BACKOFF) if failures else 0
            self._stopping.wait(max(backoff, min(retry_after, LONGEST_RETRY_AFTER)))

    def _listen(self) -> None:
        """Opens a connection, and returns when it has ended or Slack asks for a new one."""
        bot = self._bot()
        url = socket_url(bot, self._app_token)
        if self._stopping.is_set():
            return
        client = _Client(url, bot, self._handle)
        self._clients = [each for each in self._clients if not each.closed] + [client]
        try:
            client.connect()
            if not client.is_connected():
                raise DeliveryError("Slack's WebSocket could not be opened. Check any firewall or proxy.")
            self.error = None
            while client.is_connected() and not client.is_outdated and self._goes_on():
                pass
            if client.is_turned_off:
                raise DeliveryError(_LINK_DISABLED)
        finally:
            Thread(target=self._retire, args=[client], daemon=True).start()

    def _retire(self, client: "_Client") -> None:
        deadline = time.monotonic() + OVERLAP
        while client.is_connected() and time.monotonic() < deadline and self._goes_on():
            pass
        client.hang_up()
        client.close()

    def _goes_on(self) -> bool:
        """Waits a moment, and returns whether a connection is still wanted."""
        return not self._stopping.wait(0.1) and self._is_active()


class _Client(SocketModeClient):
    """This is slack-sdk's client, for one connection.

    Left to itself it reconnects without a back-off, and reads nothing for seconds while it does.
    """

    def __init__(self, url: str, bot: Bot, handle: PayloadHandler) -> None:
        self.is_outdated = self.is_turned_off = False
        self._handle = handle
        super().__init__("", _SILENT, auto_reconnect_enabled=False, on_message_listeners=[self._note_frame])
        self.wss_uri = url
        proxy = None if proxy_bypass(urlsplit(url).netloc) else proxy_for("https:", bot.proxy)
        self.proxy = proxy and (proxy if "://" in proxy else f"http://{proxy}")
        self.socket_mode_request_listeners.append(self._answer)

    def connect(self) -> None:
        super().connect()
        session: Any = self.current_session
        with session.sock_send_lock:
            if session.sock:
                session.sock = _EndingSocket(session.sock)

    def connect_to_new_endpoint(self, force: bool = False) -> None:
        """Does nothing: `SocketListener` opens the next connection beside this one."""

    def hang_up(self) -> None:
        """Ends the connection without waiting for the reader, as `close` would for seconds."""
        sock = self.current_session and self.current_session.sock
        if sock:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _note_frame(self, text: str) -> None:
        with suppress(ValueError, AttributeError):
            frame = json.loads(text)
            if frame.get("type") == "disconnect":
                self.is_turned_off = frame.get("reason") == "link_disabled"
                self.is_outdated = True

    def _answer(self, _client: object, request: SocketModeRequest) -> None:
        if self._handle(request.payload):
            self.send_socket_mode_response({"envelope_id": request.envelope_id})


class _EndingSocket:
    """A socket that raises at the end of its input, where slack-sdk would spin until its pings fail."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock

    def recv(self, size: int) -> bytes:
        if data := self._sock.recv(size):
            return data
        raise ConnectionResetError

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sock, name)
