"""The PagerDuty channel, through the Events API v2. A thread is one PagerDuty alert."""

from typing import Any

from pydantic import Field, SecretStr, model_validator

from airflow_windsock.alerts.messages import Message
from airflow_windsock.notifiers import hookimpl, http
from airflow_windsock.notifiers.channel import (
    CLOSINGS,
    Channel,
    Delivery,
    DeliveryError,
    Receipt,
    Settings,
    require_connection,
)
from airflow_windsock.notifiers.text import line
from airflow_windsock.notifiers.wording import Wording, body_text

US_URL = "https://events.pagerduty.com/v2/enqueue"
EU_URL = "https://events.eu.pagerduty.com/v2/enqueue"
KEY_LENGTH = 32
SUMMARY_LIMIT = 1024


class PagerDutySettings(Settings):
    """Triggers, acknowledges and resolves PagerDuty alerts."""

    routing_key: SecretStr | None = Field(None, description="The key of an Events API v2 integration.")
    conn_id: str | None = Field(None, description="A Connection of type pagerduty_events or pagerduty.")
    eu: bool = Field(False, description="Whether the account is in PagerDuty's EU region.")
    url: http.SecretUrl | None = Field(None, description=f"Takes the place of {US_URL}.")

    @model_validator(mode="after")
    def _check_combination(self) -> "PagerDutySettings":
        if bool(self.routing_key) == bool(self.conn_id):
            raise ValueError("pagerduty needs one key. Give either routing_key or conn_id")
        if self.routing_key and len(self.routing_key.get_secret_value().strip()) != KEY_LENGTH:
            raise ValueError(
                f"a routing_key has {KEY_LENGTH} characters. Copy an Events API v2 integration key"
            )
        if self.eu and self.url:
            raise ValueError("eu and url both say where to send. Keep one of them")
        return self


class PagerDutyChannel(Channel[PagerDutySettings]):
    name = "pagerduty"
    settings_type = PagerDutySettings
    tracks_state = True

    def check(self) -> None:
        self._routing_key()

    def send(self, delivery: Delivery) -> Receipt:
        message = delivery.message
        assert isinstance(message, Message)
        if message.kind in CLOSINGS:
            self._enqueue(message, "resolve")
        elif message.kind == "acknowledged":
            self._enqueue(message, "acknowledge")
        else:
            self._enqueue(message, "trigger", **_details(message, self.word(delivery)))
        if message.kind == "opened" and message.heading.acknowledged_by:
            self._enqueue(message, "acknowledge")
        elif message.kind == "test":
            self._enqueue(message, "resolve")  # no closing will follow it
        return {}

    def _enqueue(self, message: Message, action: str, **details: Any) -> None:
        settings = self.settings
        url = settings.url.get_secret_value() if settings.url else EU_URL if settings.eu else US_URL
        event = {"routing_key": self._routing_key(), "event_action": action, "dedup_key": message.thread}
        http.post("PagerDuty", url, http.encode(event | details))

    def _routing_key(self) -> str:
        if self.settings.routing_key:
            return self.settings.routing_key.get_secret_value().strip()
        connection = require_connection(self.host, self.settings.conn_id or "")
        # The password of a `pagerduty` Connection is a REST token, which must not be sent here.
        in_extra = connection.conn_type == "pagerduty" or "routing_key" in connection.extra
        key = str((connection.extra.get("routing_key") if in_extra else connection.password) or "").strip()
        if len(key) != KEY_LENGTH:
            place = "its extra routing_key" if in_extra else "its password"
            text = f'The Connection "{self.settings.conn_id}" has no integration key. Put one in {place}.'
            raise DeliveryError(text, permanent=True)
        return key


def _details(message: Message, wording: Wording) -> dict[str, Any]:
    heading = message.heading
    return {
        "client": "Windsock",
        "links": [{"href": link.url, "text": link.label} for link in wording.all_links],
        "payload": {
            "summary": line(wording.summary, SUMMARY_LIMIT),
            "source": heading.labels.get("dag_id") or "airflow",
            "severity": heading.severity,
            "class": heading.when,
            "custom_details": {"rule": heading.rule, "details": body_text(wording)},
        },
    }


@hookimpl
def windsock_channels() -> list[type[Channel[Any]]]:
    return [PagerDutyChannel]
