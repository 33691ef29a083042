"""What is valid in a configuration but probably not what its writer meant."""

from collections.abc import Iterator, Sequence

from airflow_windsock.alerts.rules import Rule
from airflow_windsock.config import coverage
from airflow_windsock.config.model import Config
from airflow_windsock.dags import Dag
from airflow_windsock.spelling import quoted

_LABELS_OF_TASKS = ("task_id", "pool", "queue", "operator")


def warnings(config: Config, dags: Sequence[Dag] = ()) -> Iterator[str]:
    if not config.rules:
        yield 'there are no rules, so no failure opens an alert. Add one under "rules".'
    for rule in config.rules:
        for doubt in _doubts(rule):
            yield f"rule {quoted(rule.name)} {doubt}"
    yield from coverage.unheard(config.policy, dags)
    yield from coverage.unreachable(config.policy)
    for window in config.maintenance:
        if slip := coverage.misspelt_rule(config.policy, window.match):
            yield f'"match" of maintenance window {quoted(window.name)}: {slip}'
    told = {name for rule in config.rules for name in rule.notify}
    told |= {name for route in config.routes for name in route.notify}
    for name, receiver in config.receivers.items():
        if receiver.report and name not in told:
            yield f"receiver {quoted(name)} would get empty reports, as no rule or route notifies it."


def _doubts(rule: Rule) -> Iterator[str]:
    if rule.distinct in rule.per and rule.threshold > 1:
        yield f'counts distinct {rule.distinct} in groups that each have one. Leave it out of "per".'
    if rule.when == "dag_failed":
        needed = [*(rule.match.globs if rule.match else ()), rule.distinct]
        for label in _LABELS_OF_TASKS:
            if label in needed:
                yield f'needs a {label}, which no failed run has. Remove it, or use "when: task_failed".'
