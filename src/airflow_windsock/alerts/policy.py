"""All that the configuration says about alerts and who hears of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from airflow_windsock.alerts.hours import Hours
from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.alerts.silences import Alerted, Maintenance


@dataclass(frozen=True, kw_only=True)
class Route:
    notify: tuple[str, ...]
    match: Matcher | None = None
    carries_on: bool = False  # later routes are tried too


@dataclass(frozen=True, kw_only=True)
class Policy:
    rules: tuple[Rule, ...] = ()
    routes: tuple[Route, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    active_hours: Mapping[str, Hours] = field(default_factory=dict)  # by receiver
    pagers: frozenset[str] = frozenset()  # the receivers at which a closing resolves an incident

    def has_route(self, alerted: Alerted) -> bool:
        return any(route.match is None or route.match.matches(alerted) for route in self.routes)

    def route(self, alerted: Alerted) -> tuple[str, ...]:
        receivers: list[str] = []
        for route in self.routes:
            if route.match is None or route.match.matches(alerted):
                receivers += route.notify
                if not route.carries_on:
                    break
        return tuple(dict.fromkeys(receivers))
