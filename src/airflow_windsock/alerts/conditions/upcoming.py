"""These functions find the deadlines of a rule that are still ahead, and forecast whether each is met."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_windsock.alerts.conditions.deadlines import (
    awaited_runs,
    deadline_of,
    is_moved,
    missed_deadline,
    next_owed_since,
    owed_since,
    succeeded_instead,
)
from airflow_windsock.alerts.conditions.facts import Facts, Run
from airflow_windsock.alerts.conditions.violations import run_violation
from airflow_windsock.alerts.dependencies.forecast import Forecast, RunDeadline
from airflow_windsock.alerts.rules import Rule

HORIZON = timedelta(days=1)  # a run that is due later than this gets no forecast yet


class UpcomingDeadline(NamedTuple):
    run: Run
    at: datetime
    next_run: Run | None = None  # a later one that could meet it, if `run` has failed or is of a day off

    def of(self, run: Run) -> RunDeadline:
        return RunDeadline(run.dag_id, run.run_id, self.at)


def upcoming_deadlines(
    rule: Rule, facts: Facts, among: Collection[str] | None = None
) -> list[UpcomingDeadline]:
    """Returns the deadlines ahead, earliest first. A DAG that still owes a late run has none."""
    dag_ids = {id_ for id_ in (facts.resumed_at if among is None else among) if _may_select(rule, facts, id_)}
    if not dag_ids:
        return []
    awaited: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(awaited_runs(rule, facts), key=lambda run: run.due_at):
        awaited[run.dag_id].append(run)
    latest = facts.latest_runs(dag_ids)
    for run in _expected_without_timetable(rule, facts, dag_ids - awaited.keys(), latest):
        awaited[run.dag_id].append(run)
    found = (each for id_ in dag_ids for each in _of_dag(rule, facts, awaited[id_], latest.get(id_, ())))
    selected = (each for each in found if rule.selects(run_violation(facts, each.run, (), "").event))
    return sorted(selected, key=lambda each: (each.at, each.run.dag_id, each.run.due_at))


def forecast_of(deadline: UpcomingDeadline, facts: Facts, *, warned: bool = False) -> Forecast:
    """Returns the forecast for the deadline's own run, unless a later run meets it instead."""
    forecaster = facts.forecaster([deadline.run.dag_id])
    if deadline.next_run:
        instead = forecaster.forecast(deadline.of(deadline.next_run), warned=warned)
        if instead.verdict != "at_risk":
            return instead
    return forecaster.forecast(deadline.of(deadline.run), warned=warned)


def _may_select(rule: Rule, facts: Facts, dag_id: str) -> bool:
    return dag_id in facts.resumed_at and rule.may_select(facts.dags[dag_id])


def _of_dag(
    rule: Rule, facts: Facts, awaited: Sequence[Run], latest: Sequence[Run]
) -> list[UpcomingDeadline]:
    found = []
    failed = _failed(latest)
    for run in (*awaited, *([failed] if failed else [])):
        if run.due_at - facts.now > HORIZON:
            continue
        resumed_at = facts.resumed_at[run.dag_id]
        deadline = deadline_of(rule.condition, run, resumed_at)
        if deadline <= facts.now:
            if run is not failed and missed_deadline(rule.condition, run, facts):
                return []
        elif is_moved(rule.condition, run, resumed_at):
            if not succeeded_instead(run, latest, deadline):
                # The runs between may be of days off too, and no better off.
                found.append(UpcomingDeadline(run, deadline, _between(run, deadline, reversed(awaited))))
        else:
            found.append(
                UpcomingDeadline(run, deadline, _between(run, deadline, awaited) if run is failed else None)
            )
    return found


def _between(run: Run, deadline: datetime, others: Iterable[Run]) -> Run | None:
    """Returns the first of the others that is due after the run and before its deadline."""
    return next((each for each in others if run.due_at < each.due_at < deadline), None)


def _failed(latest: Sequence[Run]) -> Run | None:
    """Returns the last run to have ended, if it failed."""
    last = next((run for run in reversed(latest) if run.state in ("success", "failed")), None)
    return last if last and last.state == "failed" else None


def _expected_without_timetable(
    rule: Rule, facts: Facts, dag_ids: Collection[str], latest: Mapping[str, Sequence[Run]]
) -> Iterator[Run]:
    """Yields the run that `by` expects of each DAG that assets or a trigger start, until it exists."""
    if rule.condition.by is None:
        return
    schedules, last_owed_since = facts.schedules(dag_ids), owed_since(rule.condition, facts.now)
    for dag_id in dag_ids:
        if schedule := schedules.get(dag_id):
            last = schedule.last_due_at if schedule.on_assets else None
        else:  # nothing says how often it is triggered, so only a DAG that ran for the last deadline counts
            runs = latest.get(dag_id, ()) if facts.dependencies.triggered_by(dag_id) else ()
            last = runs[-1].due_at if runs and runs[-1].due_at >= last_owed_since else None
        if last and last < (due := next_owed_since(rule, facts, dag_id)) <= facts.now:
            run_type = "asset_triggered" if schedule else "manual"
            yield Run(dag_id=dag_id, run_id="", run_at=due, due_at=due, run_type=run_type)
