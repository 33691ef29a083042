"""A stand-in for the alert API of Jira Service Management and Opsgenie.

Like them, it accepts a request before acting on it, and drops an action on an alert that does not exist yet.
"""

import re
from dataclasses import dataclass, field
from uuid import uuid4

from tests.support.http import Response, StandIn

LIMITS = {
    "message": 130,
    "alias": 512,
    "description": 15_000,
    "entity": 512,
    "source": 100,
    "user": 100,
    "note": 25_000,
}


@dataclass
class JiraAlert:
    fields: dict
    status: str = "open"
    acknowledged_by: str | None = None
    notes: list = field(default_factory=list)


class FakeJira(StandIn):
    api_key = "StandInSecret-0000"

    def __init__(self, port=0, prefix="/jsm/ops/integration"):
        super().__init__(port)
        self.config = {"api_key": self.api_key, "url": self.url + prefix}
        self.alerts = []
        self.lag = 0  # further requests that arrive before a new alert exists
        self.creates = True  # false, as where the integration is turned off
        self._path = prefix + "/v2/alerts"
        self._queued = {}  # by request id: the requests still to wait for, and the alert's fields
        self._outcomes = {}

    def answer(self, request):
        self._handle_queued()
        if request.headers.get("Authorization") != f"GenieKey {self.api_key}":
            return Response(401, {"message": "Could not authenticate"})
        if not request.path.startswith(self._path):
            return Response(404)
        path, request_id = request.path.removeprefix(self._path), str(uuid4())
        if request.method == "GET":
            outcome = self._outcomes.get(path.removeprefix("/requests/"))
            return Response(404) if outcome is None else Response(200, {"data": {"isSuccess": outcome}})
        body = request.json()
        action = re.fullmatch(r"/([^/]+)/(acknowledge|close|notes)\?identifierType=alias", path)
        if path and not action:
            return Response(404)
        if not _is_valid(body, action[2] if action else "create"):
            return Response(422, {"message": "Request body is not processable."})
        if action:
            self._act(*action.groups(), body)
            self._outcomes[request_id] = True
        else:
            self._queued[request_id] = self.lag, body
        return Response(202, {"result": "Request will be processed", "requestId": request_id})

    def _handle_queued(self):
        for request_id, (lag, body) in list(self._queued.items()):
            self._queued[request_id] = lag - 1, body
            if lag == 0:
                del self._queued[request_id]
                self._outcomes[request_id] = self.creates
                if self.creates and not self._unclosed(body.get("alias")):
                    self.alerts.append(JiraAlert(body))

    def _unclosed(self, alias):
        return next(
            (each for each in self.alerts if each.status != "closed" and each.fields["alias"] == alias), None
        )

    def _act(self, alias, action, body):
        if alert := self._unclosed(alias):
            alert.notes += [body["note"]] if "note" in body else []
            if action == "acknowledge":
                alert.status, alert.acknowledged_by = "acknowledged", body.get("user")
            elif action == "close":
                alert.status = "closed"


def _is_valid(body, action):
    details = body.get("details", {})
    return (
        all(len(body.get(key, "")) <= limit for key, limit in LIMITS.items())
        and all(isinstance(value, str) for value in details.values())
        and sum(len(key + value) for key, value in details.items()) <= 8000
        and body.get("priority", "P3") in ("P1", "P2", "P3", "P4", "P5")
        and (action != "create" or bool(body.get("message")))
        and (action != "notes" or bool(body.get("note")))
    )
