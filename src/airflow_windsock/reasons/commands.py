"""Explains an exit code from Bash, subprocess, SSH, Docker, a virtualenv or spark-submit by its output."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from airflow_windsock.reasons import dbt, java, output
from airflow_windsock.reasons.model import FailedTry, Reason, hookimpl
from airflow_windsock.reasons.tracebacks import last_traceback

RECENT_LINES = 30  # an error that is followed by more output than this did not end the command
SHOWN_LINES = 5

_CODE = r"(?P<code>-?\d{1,4})\b"
_EXITS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rf"(?:Bash|dbt) command failed\. The command returned a non-zero exit code {_CODE}",
        rf"SSH operator error: exit status = {_CODE}",
        rf"Docker container failed: \{{.*'StatusCode': {_CODE}",
        rf"Process returned non-zero exit status {_CODE}\.\n(?P<said>.*)",  # virtualenv and external Python
        rf"Cannot execute: (?P<command>.*?)\. Error code is: {_CODE}[^\n]*"
        r"(?:\nLast spark-submit output:\n(?P<said>.*))?",
        rf"Command '(?P<command>.*)' returned non-zero exit status {_CODE}",
        r"Command '(?P<command>.*)' died with <Signals\.\w{1,20}: (?P<signal>\d{1,2})>",
    )
]
_SIGNALS = {6: "SIGABRT", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM"}
_SCRIPT = re.compile(r"(?<![\w.-])[\w.-]{1,100}\.(?:sh|py|jar|sql|R|js|rb|pl)\b")
_PROGRAM = re.compile(r"""\W{0,9}(?:\w{1,99}=\S{0,500} ){0,20}(?:[^\s'",]{0,500}/)?([\w.-]{1,100})""")
_PREPARATION = re.compile(r"^(?:(?:cd|source|export|set|\.) [^&;\n]{1,500}(?:&&|;|\n)\s{0,40}){1,20}")
_SUBCOMMAND = re.compile(r"""[ '",]{1,4}(?:-m[ '",]{1,4}([\w.]{1,200})|([a-z][a-z-]{0,40})(?![^\s'"]))""")
_STAMP = re.compile(r"^\[?(?:\d{2,4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z]{0,16}\]?[ |-]{1,3}")
_ROUTINE = re.compile(
    r"(?:\[?[\w.:-]{1,80}\]? [-|] )?\[?(?:INFO|DEBUG)\b"  # perhaps after the logger's name
    r"""|(?:\{|time=|ts=|level=).{0,200}?(?:"level": ?"|(?<=level=)| level=)(?i:info|debug)\b"""
    r"|\+{1,9} "  # from `set -x`
)
_ERROR = re.compile(
    r"(?:error|exception)\b|\b(?:fatal|panic|failed|failure|denied|refused|cannot|can't|could not|unable to"
    r"|not found|no such|no space|timed out|killed|invalid|segmentation fault)\b|^curl: \(",
    re.IGNORECASE,
)
_NO_ERROR = re.compile(
    r"\b(?:0|no) (?:error|fail)|(?:error|failed)[=:] ?0\b|^\W{0,3}warn|:\d{1,9}: \w{0,60}Warning: "
    r"|^LINE \d{1,9}: |^at .{1,500}:\d{1,9}\)?(?: \{)?$",  # a quoted statement, and a stack's frame
    re.IGNORECASE,
)
# What a tool prints after the error itself, the same whatever that was.
_CLOSING_REMARK = re.compile(
    r"^make(?:\[\d+\])?: \*\*\*|^rsync error: |exit(?:ed with)? (?:code|status)\W{0,3}\d{0,4}\W{0,3}$"
    r"|\b(?:job|script|step|task|build|command|process|pipeline|run) (?:has )?failed\W{0,3}$"
    r"|due to previous errors|error is not recoverable|could not read from remote repository"
    r"|could not be transferred|a complete log of this run|failed to push some refs",
    re.IGNORECASE,
)


class _Exit(NamedTuple):
    code: int  # negative for a signal
    command: str
    said: str  # the part of its output that the error quotes


@hookimpl
def windsock_needs_log(failure: FailedTry) -> bool:
    return not failure.output and _exit(failure) is not None


@hookimpl
def windsock_reason(failure: FailedTry) -> Reason | None:
    ended = _exit(failure)
    if ended is None:
        return None
    program = _program(ended.command)
    signal = _SIGNALS.get(-ended.code if ended.code < 0 else ended.code - 128)  # a shell adds 128
    how = f"was killed by {signal}" if signal else f"exited with code {ended.code}"
    heading = f"command {how}" + (f" ({program})" if program else "")
    lines = output.command_output(failure) or output.readable(ended.said)
    if lines and not signal:
        return in_output(lines, heading)
    # Without any output, only the command itself tells one failure from another.
    logged = "" if program else output.logged_command(failure)
    if not (signal or program or logged):
        return None
    named = " ".join(_SCRIPT.findall(logged)) or logged.replace("/", " ") or _subcommand(ended.command)
    key = f"{heading} {named}"
    return Reason(heading, tuple(lines[-SHOWN_LINES:]), cause="killed" if signal else None, key=key)


def in_output(lines: Sequence[str], heading: str) -> Reason:
    """Returns the reason in an output: dbt's, else a traceback, else the last error line, else the last."""
    if reason := dbt.in_output(lines):
        return reason
    notable = [line for line in lines if not _ROUTINE.match(_STAMP.sub("", line))] or lines
    traceback = last_traceback(notable)
    if traceback and len(notable) - traceback.end <= RECENT_LINES:
        reason = traceback.reason()
    else:
        reason = _java(notable) or _error_line(notable[-RECENT_LINES:])
    summary = f"{heading}: {reason.summary}"
    return replace(reason, summary=summary, key=f"{heading}: {reason.key or reason.summary}")


def _java(lines: Sequence[str]) -> Reason | None:
    outside_frames = [index for index, line in enumerate(lines) if not line[0].isspace()]
    start = outside_frames[-RECENT_LINES] if len(outside_frames) > RECENT_LINES else 0
    return java.in_text("\n".join(lines[start:]))


def _error_line(lines: Sequence[str]) -> Reason:
    texts = [_STAMP.sub("", line).strip() for line in lines]
    errors = [i for i, text in enumerate(texts) if _ERROR.search(text) and not _NO_ERROR.search(text)]
    telling = [i for i in errors if not _CLOSING_REMARK.search(texts[i])]
    chosen = (telling or errors or [len(lines) - 1])[-1]
    around = lines[: chosen + 3][-SHOWN_LINES:]
    said = " ".join(texts[chosen : chosen + 2]) if texts[chosen].endswith(":") else texts[chosen]
    return Reason(said, tuple(around) if len(around) > 1 else ())


def _exit(failure: FailedTry) -> _Exit | None:
    message = failure.message
    for pattern in _EXITS:
        if found := pattern.match(message):
            parts = found.groupdict(default="")
            code = -int(parts["signal"]) if "signal" in parts else int(parts["code"])
            return _Exit(code, parts.get("command", ""), parts.get("said", ""))
    return None


def _program(command: str) -> str:
    """Returns the script or else the program, without arguments, which vary and may be secret."""
    if script := _SCRIPT.search(command):
        return script[0]
    program = _PROGRAM.match(_PREPARATION.sub("", command))
    return program[1] if program else ""


def _subcommand(command: str) -> str:
    """Returns what a program other than a script was told to do: `push` for git, or Python's module."""
    command = _PREPARATION.sub("", command)
    program = None if _SCRIPT.search(command) else _PROGRAM.match(command)
    found = program and _SUBCOMMAND.match(command, program.end())
    return (found[1] or found[2]) if found else ""
