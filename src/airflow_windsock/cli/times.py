"""The start of a period, as a command takes it."""

import re
from datetime import datetime

from airflow_windsock.base.durations import parse_duration
from airflow_windsock.base.times import parse_time


def parse_since(text: str, now: datetime) -> datetime:
    """A time, or a duration that reaches back from now."""
    return parse_time(text) if re.match(r"\d+[-/]", text) else now - parse_duration(text)
