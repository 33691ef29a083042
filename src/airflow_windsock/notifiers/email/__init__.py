"""This channel sends email through an SMTP server."""

from collections.abc import Iterator
from dataclasses import replace
from email.headerregistry import Address
from functools import partial
from hashlib import blake2b

from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.notifiers.attempt import attempt
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Host, Receipt
from airflow_windsock.notifiers.email import smtp, task_addresses
from airflow_windsock.notifiers.email.compose import compose
from airflow_windsock.notifiers.email.oauth2 import TokenCache
from airflow_windsock.notifiers.email.progress import MailProgress
from airflow_windsock.notifiers.email.server import resolve
from airflow_windsock.notifiers.email.settings import EmailSettings, mailbox
from airflow_windsock.wording.text import line


class EmailChannel(Channel[EmailSettings]):
    name = "email"
    settings_type = EmailSettings
    time_limit = None  # each mail has its own

    def __init__(self, settings: EmailSettings, host: Host) -> None:
        super().__init__(settings, host)
        self._tokens = TokenCache()

    def wants(self, message: AnyMessage) -> bool:
        return super().wants(message) and bool(self.settings.to or task_addresses.split_by_address(message))

    def check(self) -> None:
        smtp.check(resolve(self.settings, self.host))

    def send(self, delivery: Delivery) -> Receipt:
        """Sends one mail to `to`, and one to each task's address. A retry skips those already reached."""
        mails = list(self._mails(delivery))
        if not mails:
            reason = delivery.flaws.get("recipients", "There is nobody to write to.")
            raise DeliveryError(reason, permanent=True)
        server = attempt(partial(resolve, self.settings, self.host))
        progress = MailProgress(delivery.receipt)
        for prefix, to, message in mails:
            part = _part(delivery, prefix, message)
            unreached = progress.unreached(part.id, (address.addr_spec for address in to))
            if not unreached:
                continue
            mail, thread = compose(part, self.word(part), server.sender, to)
            send = partial(smtp.send, server, mail, unreached, self._tokens)
            try:
                refused = attempt(send, smtp.time_limit(server))
            except DeliveryError as error:
                if not error.permanent:
                    raise progress.unfinished(error) from None
                progress.refusals.append(error)
                continue
            if refused:
                progress.refusals.append(smtp.refusal(refused))
            if accepted := [address for address in unreached if address not in refused]:
                progress.note_reached(
                    part.id, accepted, {prefix + key: value for key, value in thread.items()}
                )
        progress.require_finished()
        for refusal in progress.refusals:
            delivery.note_flaw("recipients", str(refusal))
        return progress.receipt

    def _mails(self, delivery: Delivery) -> Iterator[tuple[str, list[Address], AnyMessage]]:
        """Yields each mail's prefix for the receipt's keys, its recipients and its message."""
        to = [mailbox(address) for address in self.settings.to]
        if to:
            yield "", to, delivery.message
        notified = {address.addr_spec.lower() for address in to}
        for text, own_message in (
            task_addresses.split_by_address(delivery.message) if self.settings.to_task else {}
        ).items():
            try:
                address = mailbox(text)
            except ValueError:
                delivery.note_flaw("recipients", f'A task has the email "{line(text)}", which is no address.')
                continue
            if address.addr_spec.lower() not in notified:
                yield f"{text} ", [address], own_message


def _part(delivery: Delivery, prefix: str, message: AnyMessage) -> Delivery:
    """Returns the delivery of one mail, which has an id and a thread of its own."""
    id = blake2b(f"{prefix}{delivery.id}".encode(), digest_size=16).hexdigest()
    receipt = delivery.receipt
    thread = {key: receipt[prefix + key] for key in ("message_id", "subject") if prefix + key in receipt}
    return replace(delivery, id=id, message=message, receipt=thread)
