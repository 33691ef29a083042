from datetime import timedelta

import pytest
from hypothesis import given, settings, strategies

from airflow_windsock.base.durations import LONGEST, format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("1h 30m", 5400),
        ("1.5h", 5400),
        ("1 hour and 30 minutes", 5400),
        ("1 Day, 2 Hours", 93600),
        (" 15 minutes ", 900),
        ("15min", 900),
        ("2w", 1209600),
        ("0s", 0),
    ],
)
def test_reads_units_and_words(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("15", "15 has no unit"),
        ("1h30", "not a duration"),
        ("1,5h", "not a duration"),
        ("-5m", "not a duration"),
        ("01:30", "not a duration"),
        ("", "not a duration"),
        ("1M", "minutes or months"),
        ("500ms", "unknown unit"),
        ("1 month", "unknown unit"),
        ("999999999999d", "too long"),
    ],
)
def test_refuses_what_is_unclear(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_duration(text)


@settings(derandomize=True)
@given(strategies.integers(0, int(LONGEST.total_seconds())))
def test_what_is_written_reads_back(seconds):
    assert parse_duration(format_duration(timedelta(seconds=seconds))) == timedelta(seconds=seconds)


def test_a_rough_duration_keeps_its_largest_units():
    assert format_duration(timedelta(days=1, hours=2, minutes=3), parts=2) == "1d2h"
    assert format_duration(timedelta(days=1, seconds=3), parts=2) == "1d"
