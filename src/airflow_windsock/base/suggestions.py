"""Suggests the right name for one that was mistyped."""

import json
from collections.abc import Iterable
from difflib import get_close_matches

_MOST_SHOWN = 100
_MOST_LISTED = 20


def quoted(text: str) -> str:
    """Returns the text on one line, in quotes, cut to size."""
    return json.dumps(text if len(text) <= _MOST_SHOWN else text[:_MOST_SHOWN] + "…", ensure_ascii=False)


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:_MOST_SHOWN].lower(), by_lowercase, n=1, cutoff=0.7)
    return by_lowercase[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that offers the likeliest of the choices, or else lists them."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"Did you mean {quoted(match)}?"
    if not choices:
        return "There are none."
    more = ", …" if len(choices) > _MOST_LISTED else "."
    return f"Choose from: {', '.join(choices[:_MOST_LISTED])}{more}"
