"""This channel posts JSON to a program, signed as the Standard Webhooks specification says."""

import hmac
import time
from base64 import b64decode, b64encode

from pydantic import Field, SecretStr, field_validator

from airflow_windsock.alerts.messages import Message
from airflow_windsock.base.secret_url import SecretUrl
from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import Channel, Delivery, Receipt, Settings
from airflow_windsock.notifiers.payload import payload, timestamp

VERSION = 1  # of the body


class WebhookSettings(Settings):
    """Posts each change of an alert as signed JSON."""

    url: SecretUrl = Field(description="Where to post.")
    secret: tuple[SecretStr, ...] = Field(
        min_length=1, description="The signing secret; two during a change."
    )

    @field_validator("secret")
    @classmethod
    def _check_secrets(cls, secrets: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        if not all(24 <= len(_key(secret)) <= 64 for secret in secrets):
            hint = "Make one with: echo whsec_$(openssl rand -base64 32)"
            raise ValueError(f"a secret is whsec_ and the base64 of 24 to 64 bytes. {hint}")
        return secrets


class WebhookChannel(Channel[WebhookSettings]):
    name = "webhook"
    settings_type = WebhookSettings
    tracks_state = True

    @property
    def takes_notices(self) -> bool:
        return True

    def send(self, delivery: Delivery) -> Receipt:
        message = delivery.message
        assert isinstance(message, Message)
        type_ = "run.succeeded" if message.kind == "notice" else f"alert.{message.kind}"
        event = {"version": VERSION, "type": type_, "timestamp": timestamp(message.at)}
        body = http.encode(event | {"data": payload(message, self.word(delivery))})
        id, now = f"msg_{delivery.id}", int(time.time())
        signatures = " ".join(signature(secret, id, now, body) for secret in self.settings.secret)
        headers = {"webhook-id": id, "webhook-timestamp": str(now), "webhook-signature": signatures}
        http.post("The webhook", self.settings.url.get_secret_value(), body, headers)
        return {}


def signature(secret: SecretStr, id: str, at: int, body: bytes) -> str:
    return "v1," + b64encode(hmac.digest(_key(secret), f"{id}.{at}.".encode() + body, "sha256")).decode()


def _key(secret: SecretStr) -> bytes:
    try:
        return b64decode(secret.get_secret_value().strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        return b""
