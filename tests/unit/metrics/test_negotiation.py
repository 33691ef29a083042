import pytest

from airflow_windsock.metrics.exposition import OPENMETRICS, TEXT, content_type_for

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
        ("text/plain;version=1.0.0;escaping=allow-utf-8;q=0.5,*/*;q=0.1", TEXT),
        (f"{OPEN};q=much,;;,", OPENMETRICS),
    ],
)
def test_the_format_is_one_that_the_scraper_accepts(accept, chosen):
    assert content_type_for(accept) == chosen
