"""The Alertmanager channel, through its API v2. A thread is one of its alerts."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SecretStr, model_validator

from airflow_windsock.alerts.messages import Message
from airflow_windsock.clock import wall_clock
from airflow_windsock.notifiers import hookimpl, http
from airflow_windsock.notifiers.channel import CLOSINGS, Channel, Delivery, Receipt, Settings
from airflow_windsock.notifiers.payload import timestamp
from airflow_windsock.notifiers.wording import body_text
from airflow_windsock.notifiers.wording.alert import runbook_of

PATH = "/api/v2/alerts"
# Alertmanager resolves an alert that is not sent again within this time. It outlasts a restart of Airflow.
FIRES_FOR = timedelta(minutes=15)
BATCH = 100


def _label_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("this is not a label's name. Use letters, digits and _, and start with a letter")
    return name


class AlertmanagerSettings(Settings):
    """Fires and resolves alerts in a Prometheus Alertmanager."""

    url: http.SecretUrl = Field(description="Its address, such as http://alertmanager:9093.")
    labels: dict[Annotated[str, AfterValidator(_label_name)], str] = Field(
        default_factory=dict, description="Added to each alert."
    )
    username: str | None = Field(None, description="The login for basic authentication.")
    password: SecretStr | None = Field(None, description="The password for basic authentication.")

    @model_validator(mode="after")
    def _check_login(self) -> "AlertmanagerSettings":
        if bool(self.username) != bool(self.password):
            raise ValueError("a login needs both username and password. Give both")
        return self


class AlertmanagerChannel(Channel[AlertmanagerSettings]):
    name = "alertmanager"
    settings_type = AlertmanagerSettings
    tracks_state = True
    restate_every = timedelta(minutes=1)

    def send(self, delivery: Delivery) -> Receipt:
        self.restate([delivery])
        return {}

    def restate(self, deliveries: Sequence[Delivery]) -> None:
        url = self.settings.url.get_secret_value().rstrip("/").removesuffix(PATH) + PATH
        for start in range(0, len(deliveries), BATCH):
            alerts = [self._alert(delivery, wall_clock()) for delivery in deliveries[start : start + BATCH]]
            http.post("Alertmanager", url, http.encode(alerts), self._login())

    def _alert(self, delivery: Delivery, now: datetime) -> dict[str, Any]:
        message, wording = delivery.message, self.word(delivery)
        assert isinstance(message, Message)
        heading = message.heading
        # The labels are the alert's identity, so whatever changes during a thread is an annotation.
        own = {"alertname": heading.rule, "severity": heading.severity, "receiver": message.receiver}
        annotations = {
            "summary": wording.summary,
            "description": body_text(wording),
            "runbook_url": runbook_of(message),
            "acknowledged_by": heading.acknowledged_by,
        }
        return {
            "labels": _given(heading.labels | own | self.settings.labels),
            "annotations": _given(annotations),
            "startsAt": timestamp(min(heading.opened_at, now)),
            "endsAt": timestamp(now if message.kind in CLOSINGS else now + FIRES_FOR),
            "generatorURL": next((link.url for link in wording.all_links), ""),
        }

    def _login(self) -> dict[str, str]:
        if not self.settings.password:
            return {}
        login = f"{self.settings.username}:{self.settings.password.get_secret_value()}"
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}


def _given(values: dict[str, Any]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


@hookimpl
def windsock_channels() -> list[type[Channel[Any]]]:
    return [AlertmanagerChannel]
