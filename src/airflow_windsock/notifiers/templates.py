"""A user's own title and text in place of the built-in ones."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from airflow_windsock.alerts.messages import AnyMessage, Message
from airflow_windsock.notifiers import sandbox
from airflow_windsock.notifiers.payload import failure, payload
from airflow_windsock.wording import Passage, Room, Wording, body_text
from airflow_windsock.wording.parts import standing_in
from airflow_windsock.wording.text import excerpt, line


def _compiles(source: str) -> str:
    sandbox.compiled(source)
    return source


TemplateSource = Annotated[str, AfterValidator(_compiles)]


class Template(BaseModel):
    """Jinja templates for a channel's messages. What they give is plain text in every channel."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    title: TemplateSource | None = Field(None, description="Takes the place of the title.")
    text: TemplateSource | None = Field(
        None, description="Takes the place of an open alert's text, up to the links."
    )

    def apply(self, message: Message, wording: Wording, room: Room) -> Wording:
        """Raises `TemplateError`."""
        leading = (message.news if message.kind == "follow_up" else ()) or message.entries
        values = _known((failure(leading[0]) if leading else {}) | payload(message, wording))
        if self.title:
            title = line(sandbox.render(self.title, values)) or wording.title
            # A title such as "load broke" must not pass off a test or a recovery as a failure.
            prefix = "" if wording.title in title else _prefix(message)
            wording = replace(wording, title=prefix + title)
        # A text is written with a failure in mind.
        if self.text and not message.heading.reason:
            text = excerpt(sandbox.render(self.text, values), 2 * room.error)
            link = wording.failures[0].link if wording.failures else None
            passage = Passage("", tuple(text.splitlines()), link)
            lead = wording.lead if message.kind == "test" else standing_in(message)
            wording = replace(wording, lead=lead, failures=(), passages=(passage,), rest="")
        return wording

    def decorate(self, message: AnyMessage, wording: Wording) -> Wording:
        """Applies a title such as "[staging] {{ title }}". One that is about a single alert does not fit."""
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


def _prefix(message: Message) -> str:
    if reason := message.heading.reason:
        return "Recovered: " if reason == "recovered" else "Closed: "
    return "Test: " if message.kind == "test" else ""


def _known(value: Any) -> Any:
    """Leaves out what is None, so that it is missing to a template and never printed as "None"."""
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items() if item is not None}
    return [_known(item) for item in value] if isinstance(value, list) else value
