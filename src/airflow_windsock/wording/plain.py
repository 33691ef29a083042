"""This module lays out a message's wording as plain text."""

from collections.abc import Iterator
from textwrap import indent

from airflow_windsock.wording.parts import Failure, Passage, Wording


def as_text(wording: Wording) -> str:
    return "\n".join([wording.title, *_lines(wording)])


def body_text(wording: Wording) -> str:
    """Returns the text without its title."""
    return "\n".join(_lines(wording)).lstrip("\n")


def _lines(wording: Wording) -> Iterator[str]:
    if wording.lead:
        yield wording.lead
    for failure in wording.failures:
        yield ""
        yield from _failure(failure, named=wording.needs_name(failure))
    for passage in wording.passages:
        yield ""
        yield from _passage(passage)
    yield ""
    if wording.rest:
        yield wording.rest
    yield from (f"{label}: {url}" for label, url in wording.links)
    yield wording.footer


def _failure(failure: Failure, *, named: bool) -> Iterator[str]:
    if named:
        yield failure.name
    if failure.cause:
        yield f"  {failure.cause}"
    if failure.error:
        yield indent(failure.error, "  | ", lambda _: True)
    if failure.link:
        yield f"  {failure.link.label}: {failure.link.url}"
    yield from (f"  {label}: {value}" for label, value in failure.facts)


def _passage(passage: Passage) -> Iterator[str]:
    if passage.heading:
        yield passage.heading
    yield from (f"  {text}".rstrip() for text in passage.lines)
    if passage.link:
        yield f"  {passage.link.label}: {passage.link.url}"
