"""This module lays out a message's wording as Slack blocks, within Slack's size limits."""

import html
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from slack_sdk.models.blocks import ContextBlock, MarkdownTextObject, PlainTextObject, SectionBlock

from airflow_windsock.wording import Failure, Link, Passage, Room, Tone, Wording
from airflow_windsock.wording.text import harmless

SECTION_LIMIT = SectionBlock.text_max_length
# Slack does not document a limit for all blocks together, but has refused 11,341 characters.
MESSAGE_LIMIT = 9000
# Tried in order. With the last, a name and an error fit a section even if each character is escaped as five.
_SIZE_LIMITS = (
    Room(5, 1200, groups=12, names=2500),
    Room(5, 500, groups=12, names=1000),
    Room(3, 500, groups=12, names=300),
    Room(1, 400, groups=3, names=260),
)

_ICONS: Mapping[Tone, str] = {
    "critical": "🚨",
    "warning": "🟠",
    "info": "🔵",
    "recovered": "✅",
    "closed": "⚪",
}
_MARKUP = re.compile(r"[*~`]|(?<!\w)_|:[a-z0-9_+-]+:")


def render(word: Callable[[Room], Wording], mentions: str) -> dict[str, Any]:
    """Returns the `text` and `blocks` of a post, with the most detail that Slack will accept."""
    for room in _SIZE_LIMITS:
        wording = word(room)
        texts = list(_texts(wording, mentions))
        if max(map(len, texts)) <= SECTION_LIMIT and sum(map(len, texts)) <= MESSAGE_LIMIT:
            break
    # Ids full of characters to escape can exceed even the smallest limits. The last sections matter least.
    *sections, footer = (_mrkdwn(_clip(text)) for text in texts)
    while sum(len(text.text) for text in (*sections, footer)) > MESSAGE_LIMIT:
        sections.pop()
    blocks = [*(SectionBlock(text=text) for text in sections), ContextBlock(elements=[footer])]
    return {"text": _notification(wording.summary), "blocks": [block.to_dict() for block in blocks]}


def render_reply(reply: str) -> dict[str, Any]:
    """Returns the `text` and `blocks` of a sentence in which nothing is markup, such as a comment."""
    text = harmless(reply)
    section = SectionBlock(text=PlainTextObject(text=_clip(_escape(text)), emoji=False))
    return {"text": _notification(text), "blocks": [section.to_dict()]}


def _texts(wording: Wording, mentions: str) -> Iterator[str]:
    yield f"{_ICONS[wording.tone]} *{_literal(wording.title)}*\n{_literal(wording.lead)}".rstrip()
    if mentions:
        yield mentions
    for failure in wording.failures:
        yield from _failure_texts(failure, named=wording.needs_name(failure))
    yield from filter(None, map(_passage_text, wording.passages))
    if wording.rest:
        yield _literal(wording.rest)
    if links := " · ".join(filter(None, map(_link, wording.links))):
        yield links
    yield _literal(wording.footer)


def _failure_texts(failure: Failure, *, named: bool) -> Iterator[str]:
    how = [
        f"*{_literal(failure.name)}*" if named else "",
        _literal(failure.cause or ""),
        f"```{_code(failure.error)}```" if failure.error else "",
    ]
    if any(how):
        yield "\n".join(filter(None, how))
    if link := _link(failure.link):
        yield link
    yield "\n".join(f"*{label}:* {_literal(value)}" for label, value in failure.facts)


def _passage_text(passage: Passage) -> str:
    heading = f"*{_literal(passage.heading)}*" if passage.heading else ""
    return "\n".join([heading, *map(_literal, passage.lines), _link(passage.link)]).strip()


def _link(link: Link | None) -> str:
    text = f"<{_escape(link.url)}|{link.label}>" if link else ""
    return text if len(text) <= SECTION_LIMIT else ""


def _notification(text: str) -> str:
    # This field has no `verbatim`, so a zero-width space keeps a bare @here from being a mention.
    return _clip(_escape(text).replace("@", "@\u200b"))


def _mrkdwn(text: str) -> MarkdownTextObject:
    # Without `verbatim`, a bare @here in an error would notify the whole channel, escaped or not.
    return MarkdownTextObject(text=text, verbatim=True)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _code(text: str) -> str:
    # Slack cannot escape a backtick, which would end the code early, so a look-alike takes its place.
    return _escape(text).replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}")


def _literal(text: str) -> str:
    """Escapes text. Slack has no escape for *, _ or ~, so a word that has one is set as code."""
    return " ".join(f"`{_code(word)}`" if _MARKUP.search(word) else _escape(word) for word in text.split(" "))


def _clip(escaped: str) -> str:
    if len(escaped) <= SECTION_LIMIT:
        return escaped
    return re.sub(r"&\w*$", "", escaped[: SECTION_LIMIT - 1]) + "…"
