"""The rules in force, indexed by what they can match."""

from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import get_args

from airflow_windsock.alerts.policy import Policy
from airflow_windsock.alerts.rules import NOT_OF_A_DAG, OUTCOMES, Group, Rule, Severity
from airflow_windsock.alerts.silences import Alerted
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import Event, EventKind, State, field_of

# A receiver that a callback names must hear of the failure even where no configured rule would tell it.
CALLBACK_RULES: dict[tuple[EventKind, State], Rule] = {
    ("task", "failed"): Rule(name="windsock:task_failed", when="task_failed"),
    ("task", "retry"): Rule(name="windsock:task_retried", when="task_retried"),
    ("dag", "failed"): Rule(name="windsock:dag_failed", when="dag_failed"),
}
# These hold the alerts that DAGs raise themselves.
CHECK_RULES: dict[Severity, Rule] = {
    each: Rule(name=f"windsock:check_{each}", when="check_failed", per=("dag_id", "check"), severity=each)
    for each in get_args(Severity)
}

MOST_REMEMBERED = 50_000  # combinations of labels


class Rulebook:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.rules = policy.rules
        built_in = (*CALLBACK_RULES.values(), *CHECK_RULES.values())
        self._by_name = {rule.name: rule for rule in (*self.rules, *built_in)}
        self._rank = {name: rank for rank, name in enumerate(self._by_name)}
        self._candidates = lru_cache(maxsize=MOST_REMEMBERED)(self._rules_for)
        counting_success = (rule for rule in self.rules if rule.rate or rule.consecutive)
        read = {field_of(label) for rule in counting_success for label in rule.labels}
        self._all_that_weighs = attrgetter("kind", "dag_id", *read)
        self._weighings: dict[object, tuple[tuple[Rule, Group], ...]] = {}

    def get(self, name: str) -> Rule | None:
        return self._by_name.get(name)

    def rank(self, rule: Rule) -> int:
        """A rule's place in the configuration, which orders changes that are due at one time."""
        return self._rank.get(rule.name, -1)

    def matching(self, event: Event) -> list[Rule]:
        if not event.is_failure:
            return []
        if event.kind == "condition":
            rule = self._by_name.get(event.rule or "")
            return [rule] if rule and not rule.is_counting else []
        if event.rule and (built_in := CALLBACK_RULES[event.kind, event.state]).name == event.rule:
            return [built_in]  # the engine set it aside, as a configured rule failed on it
        candidates = self._candidates(event.kind, event.state, event.dag_id, event.owners, event.tags)
        rules = [rule for rule in candidates if rule.selects(event)]
        if event.notify and not any(map(_is_immediate, rules)):
            rules.append(CALLBACK_RULES[event.kind, event.state])
        return rules

    def counting_success(self, success: Event) -> tuple[tuple[Rule, Group], ...]:
        """The windows that a success changes. Remembered, as nearly all events are successes."""
        key = self._all_that_weighs(success)
        windows = self._weighings.get(key)
        if windows is None:
            if len(self._weighings) >= MOST_REMEMBERED:
                self._weighings.clear()
            candidates = self._candidates(
                success.kind, "success", success.dag_id, success.owners, success.tags
            )
            rules = (rule for rule in candidates if rule.consecutive or rule.counts_success(success))
            windows = tuple((rule, group) for rule in rules for group in rule.groups(success))
            self._weighings[key] = windows
        return windows

    def receivers(self, rule: Rule, event: Event) -> tuple[str, ...]:
        """Who hears of an event through a rule. Those that a callback named hear through one rule only."""
        if rule.when == "check_failed":
            return self._of_check(rule, event)
        if event.notify:
            immediate = self._immediate(event)
            if _is_for_callbacks(rule) or rule is immediate[0]:
                return self._routed(rule, event) + self._owed(immediate, event)
        return self._routed(rule, event)

    def overlooks(self, rule: Rule, event: Event) -> bool:
        """Whether nobody hears of an event, though no route says that this is meant."""
        is_routed = self.policy.has_route(Alerted(event, rule.name, rule.severity))
        return not is_routed and not self.receivers(rule, event)

    def due_by_callback(self, event: Event) -> tuple[str, ...]:
        """The receivers that a callback named and no rule tells at once."""
        return self._owed(self._immediate(event), event)

    def delivering_rule(self, event: Event) -> Rule:
        """The rule through which the receivers that a callback named hear of an event."""
        return self._immediate(event)[0]

    def _of_check(self, rule: Rule, event: Event) -> tuple[str, ...]:
        """Unless the check or a route says whom to tell, those who would hear of its task's failure."""
        alerted = Alerted(event, rule.name, rule.severity)
        if event.notify or self.policy.has_route(alerted):
            return tuple(dict.fromkeys(self.policy.route(alerted) + event.notify))
        of_task = replace(event, kind="task", check=None)
        for failure in (of_task, of_task.as_run()):
            receivers = [
                receiver
                for other in self._immediate(failure)
                if other.severity != "critical" or rule.severity == "critical"  # a mere warning wakes nobody
                for receiver in self._routed(other, failure)
            ]
            if receivers:
                return tuple(dict.fromkeys(receivers))
        return ()

    def _owed(self, immediate: list[Rule], event: Event) -> tuple[str, ...]:
        notified = {receiver for rule in immediate for receiver in self._routed(rule, event)}
        return tuple(receiver for receiver in event.notify if receiver not in notified)

    def _routed(self, rule: Rule, event: Event) -> tuple[str, ...]:
        if rule.notify or _is_for_callbacks(rule):
            return rule.notify
        return self.policy.route(Alerted(event, rule.name, rule.severity))

    def _immediate(self, event: Event) -> list[Rule]:
        return list(filter(_is_immediate, self.matching(event)))

    def _rules_for(
        self, kind: EventKind, state: State, dag_id: str, owners: tuple[str, ...], tags: tuple[str, ...]
    ) -> list[Rule]:
        """By the labels that many events share, most rules are ruled out once for all of them."""
        dag = Dag(dag_id, owners, tags)
        of_kind = [rule for rule in self.rules if rule.is_counting and OUTCOMES[rule.when][0] == kind]
        if state == "success":
            return [rule for rule in of_kind if _may_weigh(rule, dag)]
        return [rule for rule in of_kind if state in OUTCOMES[rule.when][1] and _may_match(rule, dag)]


def _is_for_callbacks(rule: Rule) -> bool:
    return any(rule is each for each in CALLBACK_RULES.values())


def _is_immediate(rule: Rule) -> bool:
    return rule.threshold == 1 and rule.distinct is None and rule.rate is None


def _may_weigh(rule: Rule, dag: Dag) -> bool:
    if rule.consecutive:  # a success ends its DAG's streak, even if the owners or tags have changed since
        return rule.match is None or rule.match.allows("dag_id", dag.dag_id)
    return rule.rate is not None and _may_match(rule, dag)


def _may_match(rule: Rule, dag: Dag) -> bool:
    return rule.match is None or rule.match.matches(dag, ignoring=NOT_OF_A_DAG)
