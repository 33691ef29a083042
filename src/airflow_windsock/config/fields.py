"""What sections are made of, and the leniency that all of them share."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError, PydanticKnownError

from airflow_windsock.durations import format_duration, parse_duration
from airflow_windsock.events import Label

MAX_NAME = 100
RESERVED_PREFIX = "windsock:"

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class UnknownKey:
    """Stands in for an unknown key's value, so that the error knows the right keys and holds no secret."""

    choices: tuple[str, ...]
    has_value: bool


def as_typed(model: type[BaseModel], data: object) -> object:
    """Lets a section be empty, and one value stand for a list of one, in any model."""
    if data is None:
        return {}
    if not isinstance(data, dict):
        return data
    fields = {key: field for name, field in model.model_fields.items() for key in _keys(name, field)}
    typed = dict(data)
    for key, value in data.items():
        if key not in fields:
            if model.model_config.get("extra") == "forbid":
                typed[key] = UnknownKey(tuple(fields), has_value=value is not None)
        elif _is_list(fields[key].annotation):
            typed[key] = _as_list(value)
    return typed


def _keys(name: str, field: FieldInfo) -> list[str]:
    alias = field.validation_alias or name
    return [
        key for key in (alias.choices if isinstance(alias, AliasChoices) else [alias]) if isinstance(key, str)
    ]


def _is_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        return all(_is_list(choice) for choice in get_args(annotation) if choice is not type(None))
    if origin is Annotated:
        return _is_list(get_args(annotation)[0])
    return origin in (list, tuple, set, frozenset)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, data: object) -> object:
        return as_typed(cls, data)


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not isinstance(value, str):
        raise PydanticKnownError("string_type")
    return parse_duration(value)


def _at_least_a_second(duration: timedelta) -> timedelta:
    if duration < timedelta(seconds=1):
        raise ValueError("this is too short. Give at least 1s.")
    return duration


def _name(name: str) -> str:
    if not name.strip() or len(name) > MAX_NAME or _CONTROL.search(name):
        raise ValueError(f"a name is one line of 1 to {MAX_NAME} characters. Choose another.")
    if name.lower().startswith(RESERVED_PREFIX):
        raise ValueError(f'names that start with "{RESERVED_PREFIX}" are reserved. Choose another.')
    return name


def _known_receiver(name: str, info: ValidationInfo) -> str:
    receivers: Collection[str] = (info.context or {}).get("receivers", ())
    if name not in receivers:
        raise PydanticCustomError("unknown_receiver", "not a receiver", {"choices": receivers})
    return name


def _web_address(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().lower().startswith(("http://", "https://")):
        raise ValueError("this is not a web address. Start it with https:// or http://.")
    return url


def _database_address(url: SecretStr) -> SecretStr:
    if not re.match(r"[\w+]+://", url.get_secret_value()):
        raise ValueError("this is not a database's address. Write it like postgresql://user@host/name.")
    return url


def _possible_globs(globs: dict[Label, tuple[str, ...]]) -> dict[Label, tuple[str, ...]]:
    for label in ("dag_id", "task_id"):
        if any("," in glob for glob in globs.get(label, ())):
            raise ValueError(f"no {label} holds a comma. Write several as a list, as in [a, b].")
    return globs


Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(lambda duration: format_duration(duration)),
    WithJsonSchema({"type": "string", "examples": ["90s", "15m", "1h30m", "2d", "15 minutes"]}),
]
Period = Annotated[Duration, AfterValidator(_at_least_a_second)]
Name = Annotated[str, AfterValidator(_name)]
ReceiverName = Annotated[str, AfterValidator(_known_receiver)]
Secret = Annotated[SecretStr, Field(min_length=1)]
SecretUrl = Annotated[SecretStr, AfterValidator(_web_address)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_database_address)]
Globs = Annotated[
    dict[Label, Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_as_list)]],
    AfterValidator(_possible_globs),
]
