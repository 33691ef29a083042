"""The times that Airflow does not record, and that only watching it can tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

GAP = timedelta(minutes=2)  # longer than one engine needs to take over from another

FirstSeenTimes = dict[str, dict[str, datetime]]  # by topic, then by what was seen


@dataclass(frozen=True)
class PollingUptime:
    polling_since: datetime
    polled_before_at: datetime
    polled_at: datetime

    def continued(self, now: datetime) -> "PollingUptime":
        return PollingUptime(self.polling_since if now - self.polled_at <= GAP else now, self.polled_at, now)


class FirstSeen:
    """Since when things have been as they are. What a look no longer sees is forgotten."""

    def __init__(self, earlier: FirstSeenTimes) -> None:
        self._earlier = earlier
        self.times: FirstSeenTimes = {}

    def is_new(self, topic: str) -> bool:
        return topic not in self._earlier

    def recall(self, topic: str) -> Mapping[str, datetime]:
        """What the last look saw or noted."""
        return self._earlier.get(topic, {})

    def note(self, topic: str, times: Mapping[str, datetime]) -> None:
        if times:
            self.times[topic] = dict(times)

    def see(self, topic: str, seen: Mapping[str, datetime]) -> dict[str, datetime]:
        """Takes each thing with the time that holds if it is new, and returns the times that hold."""
        earlier = self._earlier.get(topic, {})
        self.times[topic] = {key: earlier.get(key, at) for key, at in seen.items()}
        return self.times[topic]
