"""This module reads what people have acknowledged and resolved from PagerDuty's REST API.

It reads the account's log, so a poll costs one request however many alerts are open. An incident does not
carry the `dedup_key` of its alerts, so each entry by a person costs another, which lists them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal
from urllib.parse import quote, urlencode

from airflow_windsock.base.clock import LONG_AGO
from airflow_windsock.base.times import parse_time
from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.attempt import attempt
from airflow_windsock.notifiers.channel import DeliveryError

SERVICE = "PagerDuty's REST API"
POLL_EVERY = timedelta(seconds=15)
MAX_REQUESTS = 150  # of one poll: 600 a minute, of the 960 that a key is allowed
OVERLAP = timedelta(minutes=5)  # is read again, as an entry can appear late, and clocks differ
LONGEST_LOOK_BACK = timedelta(days=1)
RATE_LIMIT_PERIOD = 60  # seconds
MAX_OFFSET = 10_000  # the API pages no further
ENTRIES_PER_PAGE = 100
ALERTS_PER_PAGE = 25  # each has its whole body

AnswerVerb = Literal["ack", "close"]
Json = dict[str, Any]

_VERBS: dict[str, AnswerVerb] = {"acknowledge_log_entry": "ack", "resolve_log_entry": "close"}


@dataclass(frozen=True)
class PagerAnswer:
    """A person's acknowledgement or resolve of one PagerDuty alert, which may be another sender's."""

    verb: AnswerVerb
    dedup_key: str
    person: str
    at: datetime


@dataclass(frozen=True)
class RestApi:
    """One account's REST API, with a key for it."""

    url: str = field(repr=False)
    key: str = field(repr=False)

    def check(self) -> None:
        """Raises `DeliveryError` unless the key may read the log."""
        self.get("/log_entries", "log_entries", {"is_overview": "true", "limit": 1})

    def get(self, path: str, name: str, query: Json) -> tuple[list[Json], bool]:
        """Returns one page of the list `name`, and whether more follow."""
        url = f"{self.url.rstrip('/')}{path}?{urlencode(query)}"
        headers = {
            "Authorization": f"Token token={self.key}",
            "Accept": "application/vnd.pagerduty+json;version=2",
        }
        answer = attempt(lambda: http.request(SERVICE, url, None, headers))
        if answer.status == 401:
            hint = 'Give a REST API key, not an integration key, and "eu: true" for an account in the EU.'
            raise DeliveryError(f"{SERVICE} refused the key (401). {hint}")
        if answer.status == 429:
            reset = http.retry_after({"retry-after": answer.headers.get("ratelimit-reset", "")})
            raise http.refusal(SERVICE, 429, min(reset or RATE_LIMIT_PERIOD, RATE_LIMIT_PERIOD))
        answer.require_success(SERVICE)
        page = answer.json()
        if not isinstance(page.get(name), list):
            raise DeliveryError(f"{SERVICE} gave no list of {name}. Check any api_url.")
        return page[name], bool(page.get("more"))


class LogReader:
    """Follows one account's log. It stores nothing, so a new reader repeats the answers of the last."""

    def __init__(self, api: RestApi) -> None:
        self._api = api
        self._read_until = LONG_AGO  # by PagerDuty's clock
        self._seen: dict[str, datetime] = {}  # entries, by id
        self._requests = 0

    def read(self, paged_at: datetime, now: datetime) -> Iterator[PagerAnswer]:
        """Yields the new answers since the oldest page that is still open, the newest first.

        What an error or `MAX_REQUESTS` leaves unread comes with the next call.
        """
        since = max(max(self._read_until, paged_at) - OVERLAP, now - LONGEST_LOOK_BACK).replace(microsecond=0)
        self._seen = {id: at for id, at in self._seen.items() if at >= since}
        self._requests = 0
        query = {"since": since.isoformat(), "is_overview": "true", "time_zone": "UTC"}
        entries = self._list("/log_entries", "log_entries", query, ENTRIES_PER_PAGE)
        dated = [(parse_time(entry["created_at"]), entry) for entry in entries]
        for at, entry in sorted(dated, key=lambda each: each[0], reverse=True):
            # What Windsock itself has sent is the act of an integration, and a timeout that of a service.
            is_by_person = (entry.get("agent") or {}).get("type") in ("user", "user_reference")
            if entry["type"] in _VERBS and is_by_person and entry["id"] not in self._seen:
                if self._requests >= MAX_REQUESTS:
                    return
                yield from self._answers(entry, at)
                self._seen[entry["id"]] = at
        self._read_until = min(max((at for at, _ in dated), default=self._read_until), now)

    def _answers(self, entry: Json, at: datetime) -> list[PagerAnswer]:
        path = f"/incidents/{quote(entry['incident']['id'], safe='')}/alerts"
        try:
            alerts = self._list(path, "alerts", {}, ALERTS_PER_PAGE)
        except DeliveryError as error:
            if error.permanent:  # as for another team's private incident, which must not hold up the rest
                return []
            raise
        verb, person = _VERBS[entry["type"]], entry["agent"].get("summary") or ""
        # A merge resolves an incident but not its alerts. An acknowledgement ends with its alert.
        return [
            PagerAnswer(verb, alert["alert_key"], person, at)
            for alert in alerts
            if alert.get("alert_key") and (alert["status"] == "resolved") == (verb == "close")
        ]

    def _list(self, path: str, name: str, query: Json, limit: int) -> list[Json]:
        found: list[Json] = []
        for offset in range(0, MAX_OFFSET, limit):
            self._requests += 1
            page, has_more = self._api.get(path, name, query | {"limit": limit, "offset": offset})
            found += page
            if not has_more:
                break
        return found
