"""Turns a live exception into plain data: the errors beneath it, where it was raised, a command's output.

It runs in the failing task, so it reads no file and imports only modules that Python has loaded already.
Texts are returned whole, to be masked before they are cut.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

MAX_CAUSES = 8
_MAX_VISITED = 100
_MAX_ARGUMENTS = 10

_NOT_USER_CODE = re.compile(
    r"^<"  # frozen modules and generated code
    r"|(?:^|/)(?:site|dist)-packages/|/lib(?:64)?/python3\.\d+t?/|/(?:pyspark|py4j[\w.-]{0,30})\.zip/"
    r"|/venv-call\w{0,20}/script\.py$"  # a virtualenv's copy of the function, with other line numbers
    r"|/airflow_windsock/|\.pyx$"
)
_REMOTE_TRACEBACKS = ("_RemoteTraceback", "RemoteTraceback")  # of concurrent.futures and multiprocessing
_FRAME = re.compile(r'^[ |]{0,40}File "([^"\n]{1,500})", line (\d{1,9}), in (\S{1,200})', re.MULTILINE)
_CHAINED = re.compile(r"\n(?:The above exception was the direct|During handling of the above)")


class Location(NamedTuple):
    """A location is a file of the user's own, with a line and a function where they are known."""

    file: str
    line: int | None = None
    function: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Location":
        """Returns the location that prints as this text."""
        found = re.fullmatch(r"(.*):([0-9]{1,9})(?: in (\S+))?", text)
        return cls(found[1], int(found[2]), found[3]) if found else cls(text)

    def __str__(self) -> str:
        return (
            self.file
            + (f":{self.line}" if self.line else "")
            + (f" in {self.function}" if self.function else "")
        )


class Unwrapped(NamedTuple):
    """This is what an exception holds beyond its own text."""

    causes: tuple[str, ...]  # each as "Type: message", from the outermost to the root cause
    location: Location | None
    output: str  # of a command that failed, if the exception carries it


def unwrap(error: BaseException) -> Unwrapped:
    """Returns what an exception holds. Of more than `MAX_CAUSES`, the outermost and the root are kept."""
    chain = list(_chain(error))
    causes = [each for each in chain[1:] if not _is_remote_traceback(each)]
    del causes[MAX_CAUSES - 1 : -1]
    return Unwrapped(
        causes=tuple(map(_describe, causes)),
        location=next(filter(None, map(_location, reversed(chain))), None),
        output=next(filter(None, map(_output, chain)), ""),
    )


def is_user_code(file: str) -> bool:
    """Returns whether a file is outside Python's own library and the installed packages."""
    return not _NOT_USER_CODE.search(file)


def location_in_traceback(text: str) -> Location | None:
    """Returns the user's last frame in a printed traceback, from the innermost error that has one."""
    for part in _CHAINED.split(text):
        for file, line, function in reversed(_FRAME.findall(part)):
            if is_user_code(file):
                return Location(file, int(line), function)
    return None


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: dict[int, BaseException] = {}
    current: BaseException | None = error
    while current is not None and len(seen) < _MAX_VISITED:
        yield current
        seen[id(current)] = outer = current
        current = None
        with suppress(Exception):  # a property may raise
            inner = (each for each in _held_by(outer) if isinstance(each, BaseException))
            current = next((each for each in inner if id(each) not in seen), None)


def _held_by(error: BaseException) -> Iterator[object]:
    """Yields whatever may be the error beneath this one, the likeliest first."""
    if isinstance(members := getattr(error, "exceptions", None), tuple | list):  # an exception group
        yield from members[:1]
    yield error.__cause__
    if (attempt := getattr(error, "last_attempt", None)) is not None and attempt.done():  # tenacity
        yield attempt.exception()
    yield getattr(error, "orig", None)  # SQLAlchemy
    yield getattr(error, "reason", None)  # urllib and urllib3
    yield from error.args[:_MAX_ARGUMENTS]
    if not error.__suppress_context__:
        yield error.__context__


def _is_remote_traceback(error: BaseException) -> bool:
    return type(error).__name__ in _REMOTE_TRACEBACKS


def _message(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)
    return ""


def _describe(error: BaseException) -> str:
    name, message = type(error).__name__, _message(error)
    return f"{name}: {message}" if message else name


def _location(error: BaseException) -> Location | None:
    if _is_remote_traceback(error):
        return location_in_traceback(_message(error))
    location = None
    entry: TracebackType | None = error.__traceback__
    while entry is not None:  # the `traceback` module would read each file
        code = entry.tb_frame.f_code
        if is_user_code(code.co_filename):
            location = Location(code.co_filename, entry.tb_lineno, code.co_name)
        entry = entry.tb_next
    return location


def _output(error: BaseException) -> str:
    """Returns a command's output. Standard error comes last, since the last lines count most."""
    subprocess = sys.modules.get("subprocess")
    streams: list[object] = []
    with suppress(Exception):
        if subprocess and isinstance(error, subprocess.SubprocessError):
            streams = [getattr(error, "output", None), getattr(error, "stderr", None)]
        elif type(error).__name__ == "DockerContainerFailedException":
            streams = list(getattr(error, "logs", None) or ())
    return "\n".join(
        stream.decode(errors="replace") if isinstance(stream, bytes) else stream
        for stream in streams
        if stream and isinstance(stream, str | bytes)
    )
