"""This module builds the email for a delivery, in text and HTML."""

from collections.abc import Mapping, Sequence
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_windsock.alerts.messages import Message
from airflow_windsock.notifiers.channel import Delivery, Receipt
from airflow_windsock.wording import Tone, Wording, as_text
from airflow_windsock.wording.text import line

_COLOURS: Mapping[Tone, str] = {
    "critical": "#c4271c",
    "warning": "#a15207",
    "info": "#175cd3",
    "recovered": "#067647",
    "closed": "#667085",
}
_TEMPLATES = Environment(
    loader=PackageLoader("airflow_windsock.notifiers.email", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def compose(
    delivery: Delivery, wording: Wording, sender: Address, to: Sequence[Address]
) -> tuple[EmailMessage, Receipt]:
    """Returns the mail, and what later mails need to join its thread."""
    # The same on every attempt, so that a mailbox can drop a repeat. Past 77 characters it would be mangled.
    message_id = f"<{delivery.id}@windsock.invalid>"
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["From"] = sender
    mail["To"] = to
    mail["Date"] = format_datetime(delivery.message.at)
    mail["Message-ID"] = message_id
    mail["Auto-Submitted"] = "auto-generated"  # no out-of-office replies
    thread = delivery.receipt
    # A first mail that is sent again, to deferred recipients, is no reply to itself.
    if thread.get("message_id", message_id) != message_id and isinstance(delivery.message, Message):
        # Gmail starts a new conversation when the subject changes.
        mail["Subject"] = f"Re: {thread['subject']}"
        mail["In-Reply-To"] = thread["message_id"]
        mail["References"] = f"{_root_id(thread)} {thread['message_id']}"
    else:
        thread = {"message_id": message_id, "subject": _subject(wording)}
        mail["Subject"] = thread["subject"]
        mail["References"] = _root_id(thread)
    mail.set_content(as_text(wording))
    mail.add_alternative(html(wording), subtype="html")
    return mail, thread


def _root_id(thread: Receipt) -> str:
    """Returns an id that a thread's mails all cite. It links them if Amazon SES replaces `Message-ID`."""
    return thread["message_id"].replace("<", "<thread.", 1)


def html(wording: Wording) -> str:
    return _TEMPLATES.get_template("message.html").render(wording=wording, colour=_COLOURS[wording.tone])


def _subject(wording: Wording) -> str:
    tag = "[Airflow, critical]" if wording.tone == "critical" else "[Airflow]"
    # The email package decodes "=?...?=" as it is assigned, and a line break in there would add a header.
    return line(f"{tag} {wording.title}", 600).replace("=?", "= ?")
