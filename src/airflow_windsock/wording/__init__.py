"""This package writes the text of messages for all channels. A channel only lays it out and escapes it."""

from airflow_windsock.alerts.messages import AnyMessage, Digest, Message, Report
from airflow_windsock.alerts.outages import is_outage
from airflow_windsock.wording import alert, digest, notice, outage, report
from airflow_windsock.wording.parts import AMPLE, Failure, Link, Passage, Room, Tone, Wording
from airflow_windsock.wording.plain import as_text, body_text
from airflow_windsock.wording.sample import sample_message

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


def word(message: AnyMessage, room: Room = AMPLE) -> Wording:
    """Returns the wording of a message, within the size limits in `room`."""
    if isinstance(message, Digest):
        return digest.word(message, room)
    if isinstance(message, Report):
        return report.word(message, room)
    if message.kind == "notice":
        return notice.word(message)
    return outage.word(message) if is_outage(message) else alert.word(message, room)


def overview(message: Message, room: Room = AMPLE) -> Wording:
    """Returns the wording of the alert's whole state, for a first post or for an edit of that post."""
    if message.kind == "notice":
        return notice.word(message)
    return outage.word(message) if is_outage(message) else alert.overview(message, room)


def plain_text(message: AnyMessage) -> str:
    return as_text(word(message))
