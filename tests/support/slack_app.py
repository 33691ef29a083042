"""A stand-in for a Slack app with buttons: the Web API, response URLs and a Socket Mode server.

with FakeSlackApp() as slack:
    ...  # post with slack.settings(app_token=slack.app_token)
    slack.wait_for_connections(1)
    assert slack.send(slack.click(slack.posts[0], "Acknowledge"))
"""

import hmac
import itertools
import json
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import parse_qs, urlencode, urlsplit
from uuid import uuid4

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.http import Response
from tests.support.slack import FakeSlack, _fault_in
from tests.support.waiting import wait_for

WORKSPACE = "T0OURS"
ANSWER_WITHIN = 3  # seconds


class FakeSlackApp(FakeSlack):
    app_token = "xapp-1-A0000-stand-in-secret"
    signing_secret = "8f742231b10e8888abcd99a11d1e5a5a"

    def __init__(self):
        super().__init__()
        self.is_organisation_install = False
        self.tickets = []  # all that were issued
        self.connections = []  # the open ones, oldest first
        self._unused_tickets = set()
        self._private = {}  # what was posted to each response URL, by its path
        self._acknowledged = {}  # an event for each envelope
        self._clicks = itertools.count(1)
        self._sockets = serve(self._hold, "127.0.0.1", 0, process_request=self._admit, compression=None)

    def __enter__(self):
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        for connection in list(self.connections):
            self.drop(connection)
        self._sockets.shutdown()
        super().__exit__()

    def settings(self, channel="#data", **keys):
        return {"token": self.token, "base_url": self.base_url, "channel": channel, **keys}

    # What a person does and sees

    def click(self, post, label, *, at=None, user="U0ANA", name="ana", workspace=WORKSPACE):
        """The payload of a click on one of the controls that a post has now."""
        element, part = post.controls[label]
        number = next(self._clicks)
        action = {"type": element["type"], "action_id": element["action_id"], "block_id": "b1"}
        action["action_ts"] = f"{at.timestamp() if at else time.time():.6f}"
        if element["type"] == "overflow":
            action["selected_option"] = part
        elif "value" in part:
            action["value"] = part["value"]
        path = f"/api/actions/{WORKSPACE}/{number}/ResponseSecret"
        self._private[path] = []
        return {
            "type": "block_actions",
            "user": {"id": user, "username": name, "name": name, "team_id": workspace},
            "api_app_id": "A0000",
            "team": {"id": WORKSPACE, "domain": "ours"},
            "container": {"type": "message", "message_ts": post.ts, "channel_id": post.channel},
            "channel": {"id": post.channel},
            "message": {"ts": post.ts, **post.current},
            "response_url": self.url + path,
            "actions": [action],
        }

    def private_answer(self, click):
        """Waits for what only the person who clicked is shown."""
        answers = self._private[urlsplit(click["response_url"]).path]
        return self.wait_for(lambda: answers)[-1]["text"]

    # HTTP

    def signed(self, click, *, at=None, secret=None):
        """The `content` and `headers` of Slack's request. `click` may be a whole body, in bytes."""
        body = click if isinstance(click, bytes) else urlencode({"payload": json.dumps(click)}).encode()
        sent_at = str(int(at.timestamp() if at else time.time()))
        digest = hmac.new(
            (secret or self.signing_secret).encode(), f"v0:{sent_at}:".encode() + body, "sha256"
        )
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": sent_at,
            "X-Slack-Signature": f"v0={digest.hexdigest()}",
        }
        return {"content": body, "headers": headers}

    def answer(self, request):
        if request.path in self._private:
            return self._answer_privately(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.path == "/api/auth.test" and token == self.token:
            workspace = "E0OURS" if self.is_organisation_install else WORKSPACE
            identity = {"team": "Ours", "team_id": workspace}
            return Response(
                200, {"ok": True, "is_enterprise_install": self.is_organisation_install, **identity}
            )
        if request.path != "/api/apps.connections.open":
            return super().answer(request)
        if token != self.app_token:
            error = "not_allowed_token_type" if token == self.token else "invalid_auth"
            return Response(200, {"ok": False, "error": error})
        self.tickets.append(uuid4().hex)
        self._unused_tickets.add(self.tickets[-1])
        port = self._sockets.socket.getsockname()[1]
        return Response(200, {"ok": True, "url": f"ws://127.0.0.1:{port}/link/?ticket={self.tickets[-1]}"})

    def _answer_privately(self, request):
        answers, body = self._private[request.path], request.json()
        is_private = body.get("response_type") == "ephemeral" and body.get("replace_original") is False
        error = "used_url" if len(answers) >= 5 else _fault_in(body) if is_private else "not_private"
        if error:
            self.refusals.append(error)
            return Response(400, error)
        answers.append(body)
        return Response(200, "ok")

    # Socket Mode

    def wait_for_connections(self, count, timeout=30):
        wait_for(lambda: len(self.connections) == count, f"{count} open connections", timeout, 0.02)
        return list(self.connections)

    def send(self, click, connection=None):
        """Sends a click, by default on the newest connection. Returns whether it was acknowledged in time."""
        envelope = {"envelope_id": uuid4().hex, "type": "interactive", "accepts_response_payload": False}
        acknowledged = self._acknowledged[envelope["envelope_id"]] = threading.Event()
        (connection or self.connections[-1]).send(json.dumps(envelope | {"payload": click}))
        return acknowledged.wait(ANSWER_WITHIN)

    def disconnect(self, connection, reason):
        """Announces the end of a connection, which stays open until it is closed or dropped."""
        connection.send(json.dumps({"type": "disconnect", "reason": reason}))

    def drop(self, connection):
        """Ends a connection without a closing frame."""
        with suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)

    def _admit(self, connection, request):
        [ticket] = parse_qs(urlsplit(request.path).query).get("ticket", [""])
        if ticket not in self._unused_tickets:
            self.refusals.append("used_ticket")
            return connection.respond(401, "A ticket works once.")
        self._unused_tickets.remove(ticket)
        return None

    def _hold(self, connection):
        with suppress(ConnectionClosed):
            connection.send(json.dumps({"type": "hello", "num_connections": len(self.connections) + 1}))
        self.connections.append(connection)
        try:
            with suppress(ConnectionClosed):
                for frame in connection:
                    self._acknowledged[json.loads(frame)["envelope_id"]].set()
        finally:
            self.connections.remove(connection)
