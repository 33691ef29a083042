"""A stand-in for PagerDuty's Events API v2, which refuses and drops what PagerDuty does."""

from dataclasses import dataclass
from uuid import uuid4

from tests.support.http import Response, StandIn


@dataclass
class Incident:
    routing_key: str
    dedup_key: str
    trigger: dict
    status: str = "triggered"

    @property
    def summary(self):
        return self.trigger["payload"]["summary"]

    @property
    def urgency(self):
        """On a service that takes it from the severity. Only "high" pages and escalates."""
        return "high" if self.trigger["payload"]["severity"] in ("critical", "error") else "low"


class FakePagerDuty(StandIn):
    routing_key = "StandInSecret".ljust(32, "0")

    def __init__(self, port=0):
        super().__init__(port)
        self.config = {"routing_key": self.routing_key, "url": f"{self.url}/v2/enqueue"}
        self.events = []  # those that were accepted
        self.incidents = []

    @property
    def actions(self):
        return [event["event_action"] for event in self.events]

    def answer(self, request):
        if (request.method, request.path) != ("POST", "/v2/enqueue"):
            return Response(404)
        event = request.json()
        if len(request.body) > 512 * 1024 or not _is_valid(event):
            return Response(400, {"status": "invalid event", "message": "Event object is invalid"})
        self.events.append(event)
        key, action = (event["routing_key"], event.get("dedup_key") or uuid4().hex), event["event_action"]
        unresolved = (each for each in self.incidents if each.status != "resolved")
        incident = next((each for each in unresolved if (each.routing_key, each.dedup_key) == key), None)
        if action == "trigger" and not incident:
            self.incidents.append(Incident(*key, event))
        elif action != "trigger" and incident:
            incident.status = f"{action}d"
        return Response(202, {"status": "success", "dedup_key": key[1]})


def _is_valid(event):
    if len(event.get("routing_key", "")) != 32 or len(event.get("dedup_key", "")) > 255:
        return False
    if event.get("event_action") != "trigger":
        return event.get("event_action") in ("acknowledge", "resolve") and bool(event.get("dedup_key"))
    payload = event.get("payload", {})
    return (
        1 <= len(payload.get("summary", "")) <= 1024
        and bool(payload.get("source"))
        and payload.get("severity") in ("critical", "error", "warning", "info")
        and all(link.get("href") for link in event.get("links", []))
    )
