"""Cleans and shortens lines of text for display."""

import re
from collections.abc import Sequence

from airflow_windsock.base.credentials import TERMINAL_CODE

MAX_LINE = 2000  # characters that are read of a line of output

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def plain_lines(text: str) -> list[str]:
    """Returns the lines as a terminal would leave them after carriage returns, without colours."""
    lines = re.sub(TERMINAL_CODE, "", text).split("\n")
    return [_UNPRINTABLE.sub("", line.rstrip().rpartition("\r")[2][:MAX_LINE]) for line in lines]


def one_line(text: str, limit: int) -> str:
    """Returns the text as one line. A long one loses its middle, since an error often ends with why."""
    line = " ".join(_UNPRINTABLE.sub(" ", re.sub(TERMINAL_CODE, "", text)).split())
    if len(line) <= limit:
        return line
    end = limit // 3
    return f"{line[: limit - end - 1]}…{line[-end:]}"


def first_line(text: str) -> str:
    """Returns the first line, joined to the next if it ends in a colon."""
    first, _, rest = text.strip().partition("\n")
    if first.endswith(":") and rest:
        return first + " " + rest.strip().partition("\n")[0]
    return first


def listing(names: Sequence[str], shown: int = 3) -> str:
    """Returns a list such as "a, b, c and 2 more"."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")
