"""These classes keep the times that Airflow does not record, and that only polling can observe."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

GAP = timedelta(minutes=2)  # longer than one engine needs to take over from another

FirstSeenTimes = dict[str, dict[str, datetime]]  # by topic, then by what was seen


@dataclass(frozen=True)
class PollingUptime:
    """The times of the last two polls, and since when polling has had no gap."""

    polling_since: datetime
    polled_before_at: datetime
    polled_at: datetime

    def continued(self, now: datetime) -> "PollingUptime":
        return PollingUptime(self.polling_since if now - self.polled_at <= GAP else now, self.polled_at, now)


class FirstSeen:
    """The time at which each key of a topic was first seen. A key that a poll does not see is forgotten."""

    def __init__(self, earlier: FirstSeenTimes) -> None:
        self._earlier = earlier
        self.times: FirstSeenTimes = {}

    def is_new(self, topic: str) -> bool:
        return topic not in self._earlier

    def recall(self, topic: str) -> Mapping[str, datetime]:
        """Returns the times that the previous poll kept."""
        return self._earlier.get(topic, {})

    def note(self, topic: str, times: Mapping[str, datetime]) -> None:
        if times:
            self.times[topic] = dict(times)

    def see(self, topic: str, seen: Mapping[str, datetime]) -> dict[str, datetime]:
        """Returns when each key was first seen. A new key gets the time given."""
        earlier = self.recall(topic)
        self.times[topic] = {key: earlier.get(key, at) for key, at in seen.items()}
        return self.times[topic]
