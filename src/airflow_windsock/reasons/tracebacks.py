"""Parses Python's printed tracebacks, as a command or a trigger leaves them in a log."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from airflow_windsock.reasons import java, sql
from airflow_windsock.reasons.exception_chain import location_in_traceback
from airflow_windsock.reasons.model import Location, Reason
from airflow_windsock.reasons.wrapped import reason_of_chain

_START = "Traceback (most recent call last):"
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_GROUP_MARGIN = re.compile(r" {2,40}[|+] ")
_SECOND_MEMBER = re.compile(r" {2,40}\+-{16} 2 -")
_ERROR = re.compile(r"(?:[\w<>]{1,100}\.){0,15}(?=\w{1,200}(?:: |:?$))")
# Nothing marks the end of a message, so only lines that are known to continue one are taken.
_CONTINUES = (" ", "\t", ": ", "Caused by: ", "DETAIL:", "HINT:")


class Traceback(NamedTuple):
    """This is a traceback, with those that are chained to it."""

    errors: tuple[str, ...]  # each as "Type: message", from the outermost to the root cause
    location: Location | None
    end: int  # the index of the first line after it

    def reason(self) -> Reason:
        root = java.in_text(self.errors[-1]) or sql.in_text(self.errors[-1])
        return replace(reason_of_chain(self.errors, root), location=self.location)


def last_traceback(lines: Sequence[str]) -> Traceback | None:
    """Returns the last traceback in the lines. Of an exception group, it takes the first member."""
    errors: list[list[str]] = []  # the lines of each, innermost first as Python prints them
    start = end = 0
    chained = in_frames = in_message = in_other_members = False
    for index, printed in enumerate(lines):
        margin = _GROUP_MARGIN.match(printed)
        line = printed[margin.end() :] if margin else printed
        in_other_members = bool(_SECOND_MEMBER.match(printed)) or (in_other_members and printed[:1] in " ")
        if in_other_members:
            end = index + 1
        elif line.endswith(_START):
            if not chained:
                errors, start = [], index
            chained, in_frames, in_message = False, True, False
        elif line.startswith(_CHAINED):
            chained, in_message = True, False
        elif printed.lstrip().startswith("+-+-"):  # a group's first member follows, and stands for it
            del errors[-1:]
            chained, in_frames, in_message = True, True, False
        elif in_frames and (module := _ERROR.match(line)):
            errors.append([line[module.end() :]])
            in_frames, in_message, end = False, True, index + 1
        elif in_message and _continues(line, errors[-1][-1]):
            errors[-1].append(line)
            end = index + 1
        else:
            in_message = False
    if not errors:
        return None
    location = location_in_traceback("\n".join(lines[start:end]))
    return Traceback(tuple("\n".join(error) for error in reversed(errors)), location, end)


def _continues(line: str, previous: str) -> bool:
    return not line.lstrip().startswith("+--") and (line.startswith(_CONTINUES) or previous.endswith(":"))
