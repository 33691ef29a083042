"""This module records whom a delivery's mails have reached, so that a retry sends only to the others."""

from collections.abc import Iterable

from airflow_windsock.notifiers.channel import DeliveryError, Receipt

# A deferred recipient (4xx) delays the alert's later mails to everyone. This many retries take about a
# quarter of an hour, which outlasts the usual greylisting.
MAX_DEFERRALS = 10


class MailProgress:
    def __init__(self, receipt: Receipt) -> None:
        self.receipt = dict(receipt)
        self.refusals: list[DeliveryError] = []  # of this attempt
        self._reached = self.receipt.pop("reached", "").split()
        self._deferrals = int(self.receipt.pop("deferrals", 0))

    def unreached(self, mail_id: str, addresses: Iterable[str]) -> list[str]:
        return [address for address in addresses if f"{mail_id}:{address}" not in self._reached]

    def note_reached(self, mail_id: str, addresses: Iterable[str], thread: Receipt) -> None:
        self._reached += (f"{mail_id}:{address}" for address in addresses)
        self.receipt |= thread

    def unfinished(self, error: DeliveryError) -> DeliveryError:
        progress = self.receipt | {"reached": " ".join(self._reached), "deferrals": str(self._deferrals)}
        return DeliveryError(str(error), progress=progress if self._reached else None)

    def require_finished(self) -> None:
        """Raises if the refusals left everyone without the mail, or if one is worth another try."""
        deferral = next((each for each in self.refusals if not each.permanent), None)
        if self.refusals and not self._reached:
            raise deferral or self.refusals[0]
        if deferral and self._deferrals < MAX_DEFERRALS:
            self._deferrals += 1
            raise self.unfinished(deferral)
