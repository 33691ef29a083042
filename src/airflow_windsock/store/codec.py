"""Converts values to JSON and back, for the columns that hold a whole value."""

import json
import re
from collections.abc import Container
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import SchemaSerializer, SchemaValidator

from airflow_windsock.store.keys import keys_of

T = TypeVar("T")

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_NO_KEY = "-"  # which no stored value has


class Codec(Generic[T]):
    """Writes and reads one type, made of dataclasses and plain values, under the keys in `store.keys`.

    The keys go into a copy of pydantic's schema, not onto the classes, which the API serializes too.
    """

    def __init__(self, value_type: Any, unread: Container[str] = ()) -> None:
        """Fields with a name in `unread` keep their defaults when a value is loaded, which saves time."""
        self.schema = _with_stored_keys(TypeAdapter(value_type).core_schema, unread)
        self._serializer = SchemaSerializer(self.schema)
        self._validator = SchemaValidator(self.schema)

    def dump(self, value: T) -> str:
        """Returns JSON in ASCII, which a database in any encoding can hold."""
        return in_ascii(self._serializer.to_json(value, by_alias=True, exclude_defaults=True).decode())

    def load(self, text: str | bytes) -> T:
        value: T = self._validator.validate_json(text)
        return value


def in_ascii(text: str) -> str:
    """Returns JSON with its other characters escaped."""
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text)


def _with_stored_keys(node: Any, unread: Container[str]) -> Any:
    if isinstance(node, list):
        return [_with_stored_keys(each, unread) for each in node]
    if not isinstance(node, dict):
        return node
    node = {name: _with_stored_keys(each, unread) for name, each in node.items()}
    if node.get("type") == "dataclass":
        keys = keys_of(node["cls"])
        for field in node["schema"]["fields"]:
            field["serialization_alias"] = key = keys[field["name"]]
            field["validation_alias"] = _NO_KEY if field["name"] in unread else key
    elif node.get("type") in ("model", "typed-dict", "named-tuple", "call"):
        raise TypeError(f"{node.get('ref')} cannot have stored keys. Make it a dataclass.")
    return node
