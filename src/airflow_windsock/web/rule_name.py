"""Reads a rule's name from the URL's path, or from its query if a path cannot hold the name."""

from typing import Annotated

from fastapi import Depends, Query

_IN_QUERY = Query(description="The name, with - in the path, for one such as `..` that a path cannot hold.")


def _rule_name(name: str, rule: Annotated[str | None, _IN_QUERY] = None) -> str:
    return rule if name == "-" and rule else name


RuleNameParameter = Annotated[str, Depends(_rule_name)]
