"""Turns JSON values and JSON Schemas into facts, and compares the facts of two releases."""

import json

REQUIRES = " requires "
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def broken(released, today):
    """What a program written against the release could trip over."""
    gone = [f"gone: {fact}" for fact in released - today if REQUIRES not in fact]
    stricter = [fact for fact in today - released if REQUIRES in fact and _owner(fact) in released]
    return sorted([*gone, *(f"new: {fact}" for fact in stricter)])


def of_value(path, value):
    yield path
    if value is not None:
        yield f"{path} is {_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, each in value.items():
            yield from of_value(f"{path}.{key}", each)
    elif isinstance(value, list):
        for each in value:
            yield from of_value(f"{path}[]", each)


def of_default(path, value):
    """Only a plain default is a fact: the text of any other would hold Python's names."""
    if isinstance(value, bool | int | float | str):
        yield f"{path} defaults to {json.dumps(value)}"


def of_schema(path, schema, document, followed=()):
    """Facts go by path, so the names of the definitions in `document` do not matter."""
    if not isinstance(schema, dict):
        return set()
    facts = {path, *of_default(path, schema.get("default"))}
    if (reference := schema.get("$ref")) and reference not in followed:
        target = document
        for key in reference.split("/")[1:]:
            target = target[key]
        facts |= of_schema(path, target, document, (*followed, reference))
    types = schema.get("type", [])
    facts |= {f"{path} is {each}" for each in ([types] if isinstance(types, str) else types)}
    choices = [schema["const"]] if "const" in schema else schema.get("enum", ())
    facts |= {f"{path} can be {json.dumps(each)}" for each in choices}
    facts |= {f"{path}{REQUIRES}{key}" for key in schema.get("required", ())}
    for suffix, part in _parts(schema):
        facts |= of_schema(path + suffix, part, document, followed)
    branches = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    return facts | _any_of([of_schema(path, each, document, followed) for each in branches])


def _parts(schema):
    yield from ((f".{key}", each) for key, each in schema.get("properties", {}).items())
    yield from ((f"[{index}]", each) for index, each in enumerate(schema.get("prefixItems", ())))
    yield from (("", each) for each in schema.get("allOf", ()))
    yield from ((".*", each) for each in schema.get("patternProperties", {}).values())
    yield "[]", schema.get("items")
    yield ".*", schema.get("additionalProperties")
    yield ".KEY", schema.get("propertyNames")


def _any_of(branches):
    """A key is required only where every branch that is an object requires it."""

    def holds(fact):
        return all(fact in each for each in branches if f"{_owner(fact)} is object" in each)

    return {fact for each in branches for fact in each if REQUIRES not in fact or holds(fact)}


def _owner(fact):
    return fact.partition(REQUIRES)[0]
