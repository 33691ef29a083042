"""The email channel."""

from collections.abc import Iterator
from dataclasses import replace
from email.headerregistry import Address
from hashlib import blake2b
from typing import Any

from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.notifiers import hookimpl
from airflow_windsock.notifiers.channel import Channel, Delivery, DeliveryError, Receipt
from airflow_windsock.notifiers.deadline import Deadline
from airflow_windsock.notifiers.email import owners, smtp
from airflow_windsock.notifiers.email.compose import compose
from airflow_windsock.notifiers.email.server import Server, resolve
from airflow_windsock.notifiers.email.settings import EmailSettings, mailbox
from airflow_windsock.notifiers.text import line


class EmailChannel(Channel[EmailSettings]):
    name = "email"
    settings_type = EmailSettings

    def wants(self, message: AnyMessage) -> bool:
        return super().wants(message) and bool(self.settings.to or owners.shares(message))

    def check(self) -> None:
        resolve(self.settings, self.host)

    def send(self, delivery: Delivery) -> Receipt:
        """One mail for `to`, and one for each of the tasks' addresses. A retry sends those still owed."""
        server, deadline = resolve(self.settings, self.host), Deadline()
        receipt, refusals, reached = dict(delivery.receipt), [], False
        for prefix, to, message in self._mails(delivery):
            id = (
                blake2b(f"{prefix}{delivery.id}".encode(), digest_size=16).hexdigest()
                if prefix
                else delivery.id
            )
            if receipt.get(f"{prefix}sent") != id:
                thread = {
                    key: receipt[prefix + key] for key in ("message_id", "subject") if prefix + key in receipt
                }
                part = replace(delivery, id=id, message=message, receipt=thread)
                try:
                    kept = {**self._send_one(part, server, to, deadline), "sent": id}
                except DeliveryError as error:
                    if not error.permanent:
                        raise DeliveryError(str(error), progress=receipt) from None
                    refusals.append(error)
                    continue
                receipt |= {prefix + key: value for key, value in kept.items()}
            reached = True
        if refusals and not reached:
            raise refusals[0]
        for refusal in refusals:
            delivery.note_flaw("recipients", str(refusal))
        return receipt

    def _mails(self, delivery: Delivery) -> Iterator[tuple[str, list[Address], AnyMessage]]:
        """Each mail's prefix among the receipt's keys, its recipients and what it tells."""
        to = [mailbox(address) for address in self.settings.to]
        if to:
            yield "", to, delivery.message
        told = {address.addr_spec.lower() for address in to}
        for text, share in (owners.shares(delivery.message) if self.settings.to_task else {}).items():
            try:
                address = mailbox(text)
            except ValueError:
                delivery.note_flaw("recipients", f'A task has the email "{line(text)}", which is no address.')
                continue
            if address.addr_spec.lower() not in told:
                yield f"{text} ", [address], share

    def _send_one(self, part: Delivery, server: Server, to: list[Address], deadline: Deadline) -> Receipt:
        mail, thread = compose(part, self.word(part), server.sender, to)
        if refused := smtp.send(server, mail, [address.addr_spec for address in to], deadline):
            # No error: a retry would repeat the mail for the others, and hold up their later ones.
            part.note_flaw("recipients", f"The mail did not reach {smtp.describe(refused)}.")
        return thread


@hookimpl
def windsock_channels() -> list[type[Channel[Any]]]:
    return [EmailChannel]
