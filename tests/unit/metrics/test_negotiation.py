import pytest

from airflow_windsock.metrics.exposition import OPENMETRICS, TEXT
from airflow_windsock.metrics.negotiation import content_type, wants_gzip

OPEN = "application/openmetrics-text"


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", TEXT),
        ("*/*", TEXT),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", TEXT),
        (
            f"{OPEN};version=1.0.0,{OPEN};version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
            OPENMETRICS,
        ),
        (f"{OPEN};version=1.0.0;escaping=allow-utf-8;q=0.6,text/plain;version=1.0.0;q=0.4", OPENMETRICS),
        (
            f"application/vnd.google.protobuf;encoding=delimited;q=0.6, {OPEN}; version=1.0.0; q=0.5",
            OPENMETRICS,
        ),
        (f"{OPEN};version=1.0.0;q=0.3,text/plain;version=0.0.4;q=0.4", TEXT),
        (f"{OPEN};q=0", TEXT),
        (f"{OPEN};q=much,;;,", OPENMETRICS),
    ],
)
def test_the_most_wanted_format_is_chosen(accept, chosen):
    assert content_type(accept) == chosen


@pytest.mark.parametrize(
    ("accept_encoding", "gzip"),
    [
        ("gzip", True),
        ("br, GZip;q=0.5", True),
        ("", False),
        ("gzip;q=0.0", False),
        ("identity, gzip;q=0.5", False),
    ],
)
def test_gzip_is_used_only_when_wanted(accept_encoding, gzip):
    assert wants_gzip(accept_encoding) == gzip
