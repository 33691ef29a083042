"""These functions find what each occurrence waits for, and which deadlines each failure puts at risk."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

from airflow_windsock.alerts.conditions.facts import Facts
from airflow_windsock.alerts.conditions.kinds import KINDS, at_risk
from airflow_windsock.alerts.conditions.upcoming import forecast_of, upcoming_deadlines
from airflow_windsock.alerts.conditions.violations import may_match, time_text
from airflow_windsock.alerts.dependencies.forecast import ForecastVerdict
from airflow_windsock.alerts.rules import Rule, When
from airflow_windsock.model.chains import ChainStep, DeadlineAtRisk
from airflow_windsock.model.events import Event

FIRST_STEPS, LAST_STEPS = 10, 20  # that are kept of a longer chain
MOST_AT_RISK = 50  # deadlines of one failure, the earliest
MOST_DEADLINES = 200  # of one rule, the earliest, that are checked against failures
RUN_DEADLINES = ("dag_late", "dag_at_risk")

# By the DAG, the run and the task ("" for the run itself) that failed.
AtRiskByFailure = dict[str, dict[str, dict[str, list[DeadlineAtRisk]]]]


@dataclass(frozen=True)
class DagForecast:
    """The forecast for a DAG's next deadline under one rule, as `explain` shows it."""

    verdict: ForecastVerdict
    deadline_at: datetime
    expected_at: datetime | None = None  # to the minute


def has_chain(occurrence: Event) -> bool:
    return KINDS[cast(When, occurrence.error_type)].has_chain


def chains(occurrences: Mapping[str, Event], facts: Facts) -> dict[str, tuple[ChainStep, ...]]:
    """Returns what each occurrence waits for, under the same keys."""
    assets = (each.asset for each in occurrences.values() if each.asset)
    producers = {task.dag_id for asset in assets for task in facts.dependencies.producers_of(asset)}
    forecaster = facts.forecaster(producers | {each.dag_id for each in occurrences.values()})

    def chain(occurrence: Event) -> tuple[ChainStep, ...]:
        if occurrence.asset:
            return forecaster.chain_of_asset(occurrence.asset)
        if occurrence.error_type == "dag_missed":
            return forecaster.chain_of_start(occurrence.dag_id)
        # `run_of` knows only the occurrences from before this poll.
        made = None if occurrence.run_id else facts.run_of(occurrence)
        return forecaster.chain(occurrence.dag_id, (made or occurrence).run_id, occurrence.task_id)

    return {key: _shortened(chain(occurrence)) for key, occurrence in occurrences.items()}


def upstream_of_deadlines(deadlines: Collection[Rule], facts: Facts) -> set[str]:
    """Returns the DAGs whose failure could put one of these rules' deadlines at risk."""
    dag_ids = (id_ for id_ in facts.dags if any(may_match(rule, "dag_id", id_) for rule in deadlines))
    return facts.dependencies.with_upstream(dag_ids)


def put_at_risk(rules: Iterable[Rule], facts: Facts, failing: Collection[str]) -> AtRiskByFailure:
    """Returns these rules' deadlines that are at risk downstream of the `failing` DAGs, by failure."""
    downstream = facts.dependencies.with_downstream(failing)
    found: dict[tuple[str, str, str], dict[str, DeadlineAtRisk]] = defaultdict(dict)
    for rule in rules:
        deadlines = upcoming_deadlines(rule, facts, downstream)[:MOST_DEADLINES]
        forecaster = facts.forecaster({each.run.dag_id for each in deadlines})
        missed = (each.of(each.run) for each in deadlines if forecast_of(each, facts).verdict == "at_risk")
        for (dag_id, run_id, task_id), own in forecaster.put_at_risk(missed).items():
            of_failure = found[dag_id, run_id, task_id or ""]
            for each in own:
                if each.dag_id not in of_failure or each.at < of_failure[each.dag_id].at:
                    due = time_text(each.at, rule.condition.zone)
                    of_failure[each.dag_id] = DeadlineAtRisk(each.dag_id, each.at, due)
    nested: AtRiskByFailure = {}
    for (dag_id, run_id, task_id), by_dag in found.items():
        nested.setdefault(dag_id, {}).setdefault(run_id, {})[task_id] = _earliest(by_dag.values())
    return nested


def at_risk_from(failure: Event, by_failure: AtRiskByFailure) -> tuple[DeadlineAtRisk, ...]:
    """Returns what a failed task puts at risk, or for a failed run what any of its tasks does."""
    by_task = by_failure.get(failure.dag_id, {}).get(failure.run_id, {})
    if failure.task_id:
        return tuple(by_task.get(failure.task_id, ()))
    return tuple(_earliest({each for own in by_task.values() for each in own}))


def next_forecasts(rule: Rule, facts: Facts) -> dict[str, DagForecast]:
    """Returns the forecast for each DAG's next deadline."""
    found: dict[str, DagForecast] = {}
    for deadline, forecast in at_risk.forecasts(rule, facts):
        expected = forecast.expected_at and forecast.expected_at.replace(second=0, microsecond=0)
        found.setdefault(deadline.run.dag_id, DagForecast(forecast.verdict, deadline.at, expected))
    return found


def _earliest(deadlines: Iterable[DeadlineAtRisk]) -> list[DeadlineAtRisk]:
    return sorted(deadlines, key=lambda each: (each.at, each.dag_id))[:MOST_AT_RISK]


def _shortened(chain: Sequence[ChainStep]) -> tuple[ChainStep, ...]:
    left_out = len(chain) - FIRST_STEPS - LAST_STEPS
    if left_out <= 0:
        return tuple(chain)
    return (*chain[:FIRST_STEPS], replace(chain[-LAST_STEPS], left_out=left_out), *chain[1 - LAST_STEPS :])
