"""Parses and formats durations as people write them: `90s`, `1h30m`, `15 minutes`."""

import re
from datetime import timedelta

LONGEST = timedelta(days=3650)

_SPELLINGS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w wk wks week weeks",
}
_SECONDS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)")
_DURATION = re.compile(rf"{_PART.pattern}(?:,?\s*(?:and\s+)?{_PART.pattern}){{0,4}}")


def parse_duration(text: str) -> timedelta:
    """Parses a duration, or raises `ValueError` with a message for the person who typed it."""
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text} has no unit. Write {text}s, {text}m, {text}h or {text}d.")
    if not _DURATION.fullmatch(text):
        raise ValueError("this is not a duration. Write one like 90s, 15m, 1h30m, 2d or 15 minutes.")
    seconds = sum(float(number) * _seconds_in(unit) for number, unit in _PART.findall(text))
    if seconds > LONGEST.total_seconds():
        raise ValueError(f"{text} is too long. The longest duration is {format_duration(LONGEST)}.")
    return timedelta(seconds=seconds)


def _seconds_in(unit: str) -> int:
    if unit == "M":
        raise ValueError('"M" could be minutes or months. Write m for minutes, or use days.')
    if unit.lower() not in _SECONDS:
        raise ValueError("this has an unknown unit. Use s, m, h, d or w, for seconds up to weeks.")
    return _SECONDS[unit.lower()]


def format_duration(duration: timedelta, *, parts: int = 4) -> str:
    """Formats a duration like `1h30m`, in whole seconds. `parts` keeps that many of the largest units."""
    rest = max(0, int(duration.total_seconds()))
    amounts: list[tuple[int, str]] = []
    for unit in "dhms":
        amount, rest = divmod(rest, _SECONDS[unit])
        if amount or amounts:
            amounts.append((amount, unit))
    return "".join(f"{amount}{unit}" for amount, unit in amounts[:parts] if amount) or "0s"
