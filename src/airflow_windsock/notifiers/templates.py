"""This module applies a user's templates, which replace a message's built-in title and text."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.notifiers import sandbox
from airflow_windsock.notifiers.payload import failure, payload
from airflow_windsock.wording import Passage, Room, Wording, body_text, word
from airflow_windsock.wording.parts import fallback_notice
from airflow_windsock.wording.text import excerpt, line


def _compiles(source: str) -> str:
    sandbox.compiled(source)
    return source


TemplateSource = Annotated[str, AfterValidator(_compiles)]


class Template(BaseModel):
    """Jinja templates for a channel's messages. Their output is plain text in every channel."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    title: TemplateSource | None = Field(None, description="Replaces the title.")
    text: TemplateSource | None = Field(None, description="Replaces an open alert's text, up to the links.")

    def apply(self, message: Message, wording: Wording, room: Room) -> Wording:
        """Returns the wording with the user's title and text. Raises `TemplateError`."""
        leading = (message.news if message.kind == "follow_up" else ()) or message.entries
        values = _without_none((failure(leading[0]) if leading else {}) | payload(message, wording))
        if self.title:
            title = line(sandbox.render(self.title, values)) or wording.title
            # A title such as "load broke" must not pass off a test or a recovery as a failure.
            prefix = "" if wording.title in title else _prefix(message)
            wording = replace(wording, title=prefix + title)
        # A text template describes a failure, so a closed alert keeps the built-in text.
        if self.text and not message.heading.reason:
            text = excerpt(sandbox.render(self.text, values), 2 * room.error)
            link = wording.failures[0].link if wording.failures else None
            passage = Passage("", tuple(text.splitlines()), link)
            lead = wording.lead if message.kind == "test" else fallback_notice(message)
            wording = replace(wording, lead=lead, failures=(), passages=(passage,), rest="")
        return wording

    def decorate(self, message: AnyMessage, wording: Wording) -> Wording:
        """Applies a title that wraps the built-in one, such as "[staging] {{ title }}", and no other."""
        values = {
            "kind": message.kind,
            "receiver": message.receiver,
            "title": wording.title,
            "text": body_text(wording),
        }
        with suppress(sandbox.TemplateError):
            if self.title and wording.title in (title := line(sandbox.render(self.title, values))):
                return replace(wording, title=title)
        return wording


def word_notice(message: Message, room: Room) -> Wording:
    """Returns a notice's wording, with its rule's title and text. Raises `TemplateError`."""
    wording, template = word(message, room), message.template
    data = payload(message, wording)
    values = _without_none(data["run"] | data)
    if template and template.title:
        wording = replace(wording, title=line(sandbox.render(template.title, values)) or wording.title)
    if template and template.text:
        lines = excerpt(sandbox.render(template.text, values), 2 * room.error).splitlines()
        wording = replace(wording, lead=fallback_notice(message), passages=(Passage("", tuple(lines)),))
    return wording


def _prefix(message: Message) -> str:
    if reason := message.heading.reason:
        return "Recovered: " if reason == "recovered" else "Closed: "
    return "Test: " if message.kind == "test" else ""


def _without_none(value: Any) -> Any:
    """Leaves out what is None, so that it is missing to a template and never printed as "None"."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
