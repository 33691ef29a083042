"""What is valid in a configuration but probably not what its writer meant."""

from collections.abc import Iterator

from airflow_windsock.alerts.rules import Rule
from airflow_windsock.config.model import Config
from airflow_windsock.spelling import quoted

_LABELS_OF_TASKS = ("task_id", "pool", "queue", "operator")


def warnings(config: Config) -> Iterator[str]:
    if not config.rules:
        yield 'there are no rules, so no failure opens an alert. Add one under "rules".'
    for rule in config.rules:
        for doubt in _doubts(rule):
            yield f"rule {quoted(rule.name)} {doubt}"


def _doubts(rule: Rule) -> Iterator[str]:
    if not rule.notify:
        yield 'tells nobody. Add "notify".'
    if rule.distinct in rule.per and rule.threshold > 1:
        yield f'counts distinct {rule.distinct} in groups that each have one. Leave it out of "per".'
    if rule.when == "dag_failed":
        needed = [*(rule.match.globs if rule.match else ()), rule.distinct]
        for label in _LABELS_OF_TASKS:
            if label in needed:
                yield f'needs a {label}, which no failed run has. Remove it, or use "when: task_failed".'
