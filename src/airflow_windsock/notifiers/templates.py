"""A user's own title and text in place of the built-in ones."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from airflow_windsock.alerts.messages import Message
from airflow_windsock.notifiers import sandbox
from airflow_windsock.notifiers.payload import failure, payload
from airflow_windsock.notifiers.text import excerpt, line
from airflow_windsock.notifiers.wording import Passage, Room, Wording
from airflow_windsock.notifiers.wording.parts import standing_in


def _compiles(source: str) -> str:
    sandbox.compiled(source)
    return source


Source = Annotated[str, AfterValidator(_compiles)]


class Template(BaseModel):
    """Jinja templates for the messages of an open alert. What they give is plain text in every channel."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    title: Source | None = Field(None, description="Takes the place of the title.")
    text: Source | None = Field(None, description="Takes the place of all between the title and the links.")

    def apply(self, message: Message, wording: Wording, room: Room) -> Wording:
        """Raises `TemplateError`."""
        leading = (message.news if message.kind == "follow_up" else ()) or message.entries
        values = _known((failure(leading[0]) if leading else {}) | payload(message, wording))
        if self.title:
            title = line(sandbox.render(self.title, values)) or wording.title
            looks_real = message.kind == "test" and wording.title not in title
            wording = replace(wording, title=f"Test: {title}" if looks_real else title)
        if self.text:
            text = excerpt(sandbox.render(self.text, values), 2 * room.error)
            link = wording.failures[0].link if wording.failures else None
            passage = Passage("", tuple(text.splitlines()), link)
            lead = wording.lead if message.kind == "test" else standing_in(message)
            wording = replace(wording, lead=lead, failures=(), passages=(passage,), rest="")
        return wording


def _known(value: Any) -> Any:
    """Leaves out what is None, so that it is missing to a template and never printed as "None"."""
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items() if item is not None}
    return [_known(item) for item in value] if isinstance(value, list) else value
