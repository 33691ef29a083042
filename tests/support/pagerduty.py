"""A stand-in for PagerDuty's Events API v2 and its REST API's log, which refuses and drops what they do."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from tests.support.http import Response, StandIn

INTEGRATION = {"id": "PINTEGR", "type": "events_api_v2_inbound_integration_reference", "summary": "Airflow"}
SERVICE = {"id": "PSERVIC", "type": "service_reference", "summary": "Data"}


def user(name):
    return {"id": "PUSER01", "type": "user_reference", "summary": name}


@dataclass
class Incident:
    routing_key: str
    dedup_key: str
    trigger: dict
    status: str = "triggered"
    id: str = field(default_factory=lambda: "Q" + uuid4().hex[:13].upper())
    merged_into: "Incident | None" = None  # which has its alert now

    @property
    def summary(self):
        return self.trigger["payload"]["summary"]

    @property
    def urgency(self):
        """On a service that takes it from the severity. Only "high" pages and escalates."""
        return "high" if self.trigger["payload"]["severity"] in ("critical", "error") else "low"


class FakePagerDuty(StandIn):
    routing_key = "StandInSecret".ljust(32, "0")
    api_key = "y_StandInRestSecret+"
    rate_limit = 960  # REST requests a minute

    def __init__(self, port=0):
        super().__init__(port)
        self.config = {"routing_key": self.routing_key, "url": f"{self.url}/v2/enqueue"}
        self.events = []  # those that were accepted
        self.incidents = []
        self.rest_config = self.config | {"api_key": self.api_key, "api_url": self.url}
        self.clock = lambda: datetime.now(timezone.utc)
        self.log = []
        self.reads = []  # the time of each REST request that was let through

    @property
    def actions(self):
        return [event["event_action"] for event in self.events]

    def change(self, incident, action, agent):
        """Does what a person, an integration or a service's timeout can do to an incident."""
        incident.status = {"trigger": "triggered"}.get(action, f"{action}d")
        entry = {
            "id": "R" + uuid4().hex[:25].upper(),
            "type": f"{action}_log_entry",
            "created_at": f"{self.clock():%Y-%m-%dT%H:%M:%SZ}",
            "agent": agent,
            "incident": {"id": incident.id, "type": "incident_reference"},  # it has no key
        }
        self.log.append(entry)

    def merge(self, incident, target, agent):
        self.change(incident, "resolve", agent)
        incident.merged_into = target

    def answer(self, request):
        if request.method == "GET":
            return self._read(request)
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
            self.change(self.incidents[-1], action, INTEGRATION)
        elif action != "trigger" and incident and incident.status != f"{action}d":
            self.change(incident, action, INTEGRATION)
        return Response(202, {"status": "success", "dedup_key": key[1]})

    def _read(self, request):
        if request.headers.get("Authorization") != f"Token token={self.api_key}":
            return Response(401)
        if request.headers.get("Accept") != "application/vnd.pagerduty+json;version=2":
            return Response(406)
        now, url = self.clock(), urlsplit(request.path)
        recent = [at for at in self.reads if now - at < timedelta(minutes=1)]
        if len(recent) >= self.rate_limit:
            reset = 60 - int((now - recent[0]).total_seconds())
            headers = {"ratelimit-remaining": "0", "ratelimit-reset": str(reset)}
            return Response(429, {"error": {"message": "Rate Limit Exceeded", "code": 2020}}, headers)
        self.reads.append(now)
        query, of_incident = dict(parse_qsl(url.query)), re.fullmatch(r"/incidents/(\w+)/alerts", url.path)
        try:
            if url.path == "/log_entries":
                return _page("log_entries", self._entries(query), query)
            if of_incident and any(each.id == of_incident[1] for each in self.incidents):
                return _page("alerts", self._alerts(of_incident[1]), query)
        except ValueError:
            return Response(400, {"error": {"message": "Invalid Input Provided", "code": 2001}})
        return Response(404, {"error": {"message": "Not Found", "code": 2100}})

    def _entries(self, query):
        if (
            query.pop("is_overview", "true") not in ("true", "false")
            or query.pop("time_zone", "UTC") != "UTC"
        ):
            raise ValueError
        since = _time(query.pop("since", "2000-01-01T00:00:00Z"))
        return [each for each in reversed(self.log) if _time(each["created_at"]) >= since]

    def _alerts(self, incident_id):
        """An alert is only ever triggered or resolved."""
        holders = ((each, each.merged_into or each) for each in self.incidents)
        return [
            {
                "alert_key": each.dedup_key,
                "status": "resolved" if holder.status == "resolved" else "triggered",
            }
            for each, holder in holders
            if holder.id == incident_id
        ]


def _time(text):
    return datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z")


def _page(name, items, query):
    limit, offset = min(int(query.pop("limit", 25)), 100), int(query.pop("offset", 0))
    if query or offset + limit > 10_000:
        raise ValueError
    page = {"limit": limit, "offset": offset, "total": None, "more": offset + limit < len(items)}
    return Response(200, {name: items[offset : offset + limit], **page})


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
