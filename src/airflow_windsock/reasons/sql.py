"""Reduces a database's error to its own words, without the statement and its parameters."""

import re

from airflow_windsock.reasons.lines import first_line, plain_lines
from airflow_windsock.reasons.model import FailedTry, Reason, hookimpl

_DRIVER = re.compile(r"\w{1,100}: \((?:\w{1,60}\.){1,6}(\w{1,100})\) ")  # as SQLAlchemy names it
_APPENDED = re.compile(
    r"\n(?:\[SQL: |\(Background on this error"  # SQLAlchemy
    r"|\nLocation: |\s{0,40}-----Query Job SQL Follows"  # BigQuery
    r"|== SQL|JVM stacktrace:|'?[A-Z]\w{1,40} [^\n]{0,2000}\n[+:]- )"  # Spark's statement and plan
)
_EXCERPT = re.compile(r"^LINE \d{1,9}: [^\n]*(?:\n *\^+)?", re.MULTILINE)  # PostgreSQL and DuckDB
_QUERY_ID = re.compile(r"(?<=\): )[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}: ")  # Snowflake
_ADVICE = ("DETAIL:", "HINT:", "CONTEXT:", "Candidate bindings:", "Did you mean")


@hookimpl
def windsock_reason(failure: FailedTry) -> Reason | None:
    return in_text(failure.error)


def in_text(error: str) -> Reason | None:
    """Returns the database's own words, or None if the error holds nothing else."""
    text = _APPENDED.split(error, maxsplit=1)[0]
    if driver := _DRIVER.match(text):
        text = f"{driver[1]}: {text[driver.end() :]}"
    text = _QUERY_ID.sub("", _EXCERPT.sub("", text))
    if text == error:
        return None
    summary = first_line(text)
    details = [line.strip() for line in plain_lines(text) if line.strip() not in summary]
    key = "\n".join([summary, *(line for line in details if not line.startswith(_ADVICE))])
    return Reason(summary, tuple(details), key=key)
