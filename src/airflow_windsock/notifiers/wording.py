"""The earlier import path of `airflow_windsock.wording`, kept for channel plugins."""

from airflow_windsock.wording import (
    AMPLE,
    Failure,
    Link,
    Passage,
    Room,
    Tone,
    Wording,
    as_text,
    body_text,
    overview,
    plain_text,
    sample_message,
    word,
)

__all__ = [
    "AMPLE",
    "Failure",
    "Link",
    "Passage",
    "Room",
    "Tone",
    "Wording",
    "as_text",
    "body_text",
    "overview",
    "plain_text",
    "sample_message",
    "word",
]
