"""An Airflow Connection as a plain value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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
    def copy_of(cls, airflows: Any, **more: Any) -> "Connection":
        """Of one of Airflow's own, without its extra."""
        return cls(
            conn_type=airflows.conn_type,
            host=airflows.host,
            port=airflows.port,
            schema=airflows.schema,
            login=airflows.login,
            password=airflows.password,
            **more,
        )
