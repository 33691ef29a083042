"""This module validates a receiver's `email` keys."""

import re
from email.headerregistry import Address
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from airflow_windsock.base.secret_url import SecretUrl
from airflow_windsock.notifiers.channel import Settings

Tls = Literal["starttls", "implicit", "none"]

_ADDRESS = r"[\w!#$%&'*+/=?^`{|}~-]+(?:\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w-]+(?:\.[\w-]+)*"
_MAILBOX = re.compile(rf'(?a:(?P<bare>{_ADDRESS}))|"?(?P<name>[^<>"@]*?)"? *<(?a:(?P<named>{_ADDRESS}))>')
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,;])+')


def mailbox(text: str) -> Address:
    """Reads `data@example.com` or `Data team <data@example.com>`."""
    found = _MAILBOX.fullmatch(text.strip())
    # The email package would decode "=?...?=", which can hide a line break.
    if not found or not found[0].isprintable() or "=?" in text:
        raise ValueError(
            f"{text!r} is not an email address. Write it like data@example.com or Data <data@example.com>"
        )
    username, _, domain = (found["bare"] or found["named"]).partition("@")
    return Address(found["name"] or "", username, domain)


Mailbox = Annotated[str, AfterValidator(lambda text: str(mailbox(text)))]


class EmailSettings(Settings):
    """Sends email. What is not given here comes from Airflow's own SMTP settings."""

    to: tuple[Mailbox, ...] = Field((), description="An address, or a list of them.")
    to_task: bool = Field(False, description="Also write to the addresses in each failed task's email.")
    sender: Mailbox | None = Field(None, alias="from", description="The sender's address.")
    host: str | None = Field(None, description="The SMTP server's name.")
    port: int | None = Field(None, ge=1, le=65535, description="The SMTP server's port.")
    tls: Tls | None = Field(None, description="How the connection is encrypted.")
    ca_file: str | None = Field(None, description="A PEM file of the certificate authority to trust.")
    username: str | None = Field(None, description="The SMTP login.")
    password: SecretStr | None = Field(None, description="The SMTP password.")
    conn_id: str | None = Field(None, description="An Airflow Connection with the server and login.")
    token_url: SecretUrl | None = Field(None, description="Where to get OAuth2 tokens; by default Microsoft.")

    @field_validator("to", mode="before")
    @classmethod
    def _split_addresses(cls, value: Any) -> Any:
        """Splits values at commas and semicolons, as Airflow does: one variable often holds several."""
        items = [value] if isinstance(value, str) else value or []
        if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
            raise ValueError("this is not an address or a list of them. Write it like to: [data@example.com]")
        addresses = [part.strip() for item in items for part in _LIST_ITEM.findall(item) if part.strip()]
        if not addresses:
            raise ValueError("there is nobody to write to. Give an address, as in to: data@example.com")
        return tuple(dict.fromkeys(addresses))

    @field_validator("host")
    @classmethod
    def _check_host(cls, host: str | None) -> str | None:
        if host and not re.fullmatch(r"[\w.-]+|[\da-fA-F]*(:[\da-fA-F]*){2,}", host):
            raise ValueError("this is not a host name. Give the name alone, and any port under port")
        return host

    @model_validator(mode="after")
    def _check_combination(self) -> "EmailSettings":
        if not (self.to or self.to_task):
            raise ValueError("there is nobody to write to. Give to: data@example.com, or to_task: true")
        if bool(self.username) != bool(self.password):
            raise ValueError("a login needs both username and password. Give both, or use conn_id")
        return self
