"""Holds an Airflow Connection as a plain value, so that its users need not import Airflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Connection:
    conn_type: str | None = None
    host: str | None = field(default=None, repr=False)
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = field(default=None, repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def copy_of(cls, original: Any, **more: Any) -> "Connection":
        """Copies Airflow's own Connection object, without its `extra`."""
        names = (each.name for each in fields(cls) if each.name != "extra")
        return cls(**{name: getattr(original, name) for name in names}, **more)
