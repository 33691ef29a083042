"""What DAGs and channel plugins import, and the module paths that Airflow keeps."""

import inspect
from dataclasses import fields, is_dataclass
from importlib import import_module
from importlib.metadata import distribution
from importlib.util import find_spec
from typing import Literal, get_args, get_origin, get_type_hints

from tests.release.surface.facts import REQUIRES, of_default

PACKAGE = "airflow_windsock"
# Names that users call, subclass or construct, by module.
USED = {
    "authoring": (
        "NoOpenAlertSensor RaiseAlertOperator SilenceOperator WindsockError WindsockHook "
        "WindsockUnavailableError clear_alert notify raise_alert"
    ),
    "authoring.trigger": "NoOpenAlertTrigger",  # Airflow constructs it from stored arguments
    "notifiers": "hookimpl",
    "notifiers.channel": (
        "CLOSINGS Channel Delivery DeliveryError Flaw Host Receipt Settings is_silent require_connection"
    ),
    "notifiers.wording": (
        "AMPLE Failure Link Passage Room Tone Wording as_text body_text overview plain_text "
        "sample_message word"
    ),
}
# Types that a channel is only given. It may import them, and read their attributes.
GIVEN = {"alerts.messages": "AnyMessage Digest DigestGroup Entry Heading Message Ranked Report"}


def names():
    for path, value in _imported(USED):
        yield path
        if inspect.isclass(value) and not get_origin(value):
            yield from _of_class(path, value)
        elif inspect.isfunction(value):
            yield from _of_signature(path, value)
    yield from (path for path, _ in _imported(GIVEN))
    channel = import_module(f"{PACKAGE}.notifiers.channel")
    yield from _attributes("delivery", channel.Delivery)
    yield from _attributes("Channel.word()", get_type_hints(channel.Channel.word)["return"])
    yield from _attributes("Host.connection()", get_type_hints(channel.Host.connection)["return"])


def known_to_airflow():
    """Serialized DAGs and waiting triggers hold these paths. An older scheduler starts the engine by one."""
    entry_points = {each.group: each for each in distribution("airflow-windsock").entry_points}
    for group, each in entry_points.items():
        yield f"entry point {group}: {each.name} = {each.value}"
        each.load()
    plugin = entry_points["airflow.plugins"].load()
    for macro in plugin.macros:
        yield from _of_signature(f"macros.{plugin.name}.{macro.__name__}", macro)
    for link in plugin.global_operator_extra_links:
        yield f"link {link.name}: {_path(type(link))}"
    for each in entry_points["apache_airflow_provider"].load()()["connection-types"]:
        module, _, name = each["hook-class-name"].rpartition(".")
        yield f"connection type {each['connection-type']}: {_path(getattr(import_module(module), name))}"
    authoring = import_module(f"{PACKAGE}.authoring")
    for name in ("NoOpenAlertSensor", "RaiseAlertOperator", "SilenceOperator"):
        operator = getattr(authoring, name)
        yield f"operator {_path(operator)}"
        yield from (f"operator {name} templates {field}" for field in operator.template_fields)
    trigger = import_module(f"{PACKAGE}.authoring.trigger").NoOpenAlertTrigger
    path, arguments = trigger("etl", None, "info", "windsock_default", 60).serialize()
    yield from (f"trigger {path} stores {name}" for name in arguments)
    yield f"python -m {find_spec(f'{PACKAGE}.engine.__main__').parent}"


def _imported(modules):
    for module, listed in modules.items():
        for name in listed.split():
            yield f"{module}.{name}", getattr(import_module(f"{PACKAGE}.{module}"), name)


def _of_class(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith(PACKAGE)]
    if any("__init__" in vars(base) for base in ours) and not getattr(cls, "_is_protocol", False):
        yield from _of_signature(path, cls.__init__)
    if issubclass(cls, Exception):
        yield from (f"{path} is caught as {base.__name__}" for base in cls.__mro__[1:-2])
    yield from (f"{path}{REQUIRES}{name}" for name in getattr(cls, "__abstractmethods__", ()))
    # Airflow and pydantic add attributes of their own to a class, which differ between their versions.
    for base in ours:
        yield from (f"{path}.{name}" for name in _public(inspect.get_annotations(base)))
        for name in _public(vars(base)):
            member = vars(base)[name]
            function = inspect.unwrap(getattr(member, "__func__", member))
            if inspect.isfunction(function) and function.__module__.startswith(PACKAGE):
                yield from _of_signature(f"{path}.{name}", function)
            elif isinstance(member, property):
                yield f"{path}.{name}"
            elif name in inspect.get_annotations(base):
                yield from of_default(f"{path}.{name}", member)


def _of_signature(path, function):
    yield path
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for index, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{path}({'*' if each.kind == each.VAR_POSITIONAL else '**'})"
            continue
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{path}({each.name}=)"
        if each.kind != each.KEYWORD_ONLY:
            yield f"{path}({each.name}) is at {index}"
        if each.default is each.empty:
            yield f"{path}{REQUIRES}{each.name}"
        yield from of_default(f"{path}({each.name})", each.default)


def _attributes(path, hint):
    """All that can be read from a value of a type. A field may turn into a property with a return type."""
    yield path
    if get_origin(hint) is Literal:
        yield from (f"{path} can be {each!r}" for each in get_args(hint))
    elif get_origin(hint):
        for each in get_args(hint):
            yield from _attributes(path, each)
    elif is_dataclass(hint) or hasattr(hint, "_fields"):
        hints = get_type_hints(hint)
        for name in _public([each.name for each in fields(hint)] if is_dataclass(hint) else hint._fields):
            yield from _attributes(f"{path}.{name}", hints[name])
        for name, member in vars(hint).items():
            if isinstance(member, property) and name != "identity":  # the store's key for an event
                yield from _attributes(f"{path}.{name}", get_type_hints(member.fget).get("return"))


def _public(found):
    return [name for name in found if not name.startswith("_")]


def _path(cls):
    return f"{cls.__module__}.{cls.__qualname__}"
