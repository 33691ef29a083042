"""The email channel."""

import logging
from typing import Any

from airflow_windsock.notifiers import hookimpl
from airflow_windsock.notifiers.channel import Channel, Delivery, Receipt
from airflow_windsock.notifiers.email import smtp
from airflow_windsock.notifiers.email.compose import compose
from airflow_windsock.notifiers.email.server import resolve
from airflow_windsock.notifiers.email.settings import EmailSettings, mailbox

log = logging.getLogger(__name__)


class EmailChannel(Channel[EmailSettings]):
    name = "email"
    settings_type = EmailSettings

    def check(self) -> None:
        resolve(self.settings, self.host)

    def send(self, delivery: Delivery) -> Receipt:
        server = resolve(self.settings, self.host)
        to = [mailbox(address) for address in self.settings.to]
        mail, receipt = compose(delivery, server.sender, to)
        if refused := smtp.send(server, mail, [address.addr_spec for address in to]):
            # No error: a retry would repeat the mail for the others, and hold up their later ones.
            log.warning("Mail for %s did not reach %s", delivery.message.receiver, smtp.describe(refused))
        return receipt


@hookimpl
def windsock_channels() -> list[type[Channel[Any]]]:
    return [EmailChannel]
