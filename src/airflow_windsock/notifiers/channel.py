"""What a channel is to the engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, model_validator

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.connections import Connection

# What a channel wants to remember about a thread, such as the id of the post that opened it.
Receipt = Mapping[str, str]


CLOSINGS = ("recovered", "closed")  # the kinds of message that end a thread


def is_silent(message: AnyMessage) -> bool:
    return isinstance(message, Message) and (message.silent or message.folded)


class DeliveryError(Exception):
    """A message did not arrive. The text is stored and shown, so it holds no secret."""

    def __init__(self, text: str, *, permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.permanent = permanent
        self.retry_after = retry_after


class Host(Protocol):
    """What a channel may ask of the Airflow that it runs in."""

    def connection(self, conn_id: str) -> Connection | None: ...

    def option(self, section: str, key: str) -> str | None: ...


def require_connection(host: Host, conn_id: str) -> Connection:
    connection = host.connection(conn_id)
    if connection is None:
        # Not permanent: Airflow gives the same answer while a secrets backend is down.
        raise DeliveryError(f'Airflow has no Connection "{conn_id}". Create it, or correct conn_id.')
    return connection


class Settings(BaseModel):
    """A channel's keys under a receiver. Secrets are `SecretStr`, which keeps them out of logs and errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _allow_bare_key(cls, keys: Any) -> Any:
        return {} if keys is None else keys


@dataclass(frozen=True)
class Delivery:
    id: str  # 32 hexadecimal digits, the same on every attempt
    message: AnyMessage
    receipt: Receipt  # the last one that this channel returned for the thread; empty at first


SettingsT = TypeVar("SettingsT", bound=Settings)


class Channel(ABC, Generic[SettingsT]):
    name: ClassVar[str]  # its key under a receiver
    settings_type: ClassVar[type[Settings]]
    # A pager or a program keeps each alert's state. It takes no digests or reports, but every opening,
    # acknowledgement and closing, so that each closing resolves what it opened.
    tracks_state: ClassVar[bool] = False

    def __init__(self, settings: SettingsT, host: Host) -> None:
        """Does no I/O: Connections are read when sending, so that a changed one takes effect."""
        self.settings = settings
        self.host = host

    def wants(self, message: AnyMessage) -> bool:
        """Whether the message belongs in this channel's outbox. Does no I/O."""
        if not self.tracks_state:
            return not is_silent(message)
        if not isinstance(message, Message) or message.kind == "refreshed":
            return False
        return message.kind in ("opened", "acknowledged", *CLOSINGS) or message.folded or not message.silent

    def check(self) -> None:
        """Raises `DeliveryError` if a Connection or setting does not resolve. Sends nothing."""

    @abstractmethod
    def send(self, delivery: Delivery) -> Receipt:
        """Tries once, within a time limit. Raises `DeliveryError`."""
