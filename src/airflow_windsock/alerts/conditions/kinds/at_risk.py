"""`dag_at_risk` holds while a run is expected to miss a deadline that is still ahead."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from airflow_windsock.alerts.conditions.definition import ConditionKind, KindEvaluator, Phrases
from airflow_windsock.alerts.conditions.facts import Facts
from airflow_windsock.alerts.conditions.upcoming import UpcomingDeadline, forecast_of, upcoming_deadlines
from airflow_windsock.alerts.conditions.violations import OccurrenceEnd, Violation, run_violation, time_text
from airflow_windsock.alerts.dependencies.forecast import Forecast, RunDeadline
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.model.chains import NEEDS_A_FIX
from airflow_windsock.model.events import Context, Event, labels_of

# An expected finish is rounded up, as each new sentence is a stored event and an edit of the message.
_FINE, _COARSE = timedelta(minutes=1), timedelta(minutes=5)
_COARSE_FROM = timedelta(minutes=30)


def forecasts(rule: Rule, facts: Facts) -> list[tuple[UpcomingDeadline, Forecast]]:
    """Returns each of the rule's deadlines with its forecast, earliest first."""
    deadlines, warned = upcoming_deadlines(rule, facts), _warned(rule, facts)
    facts.forecaster({each.run.dag_id for each in deadlines})  # reads them all at once
    return [
        (each, forecast_of(each, facts, warned=(each.run.dag_id, each.at) in warned)) for each in deadlines
    ]


def _warned(rule: Rule, facts: Facts) -> set[tuple[str, datetime | None]]:
    return {(each.dag_id, each.context.deadline_at) for each in facts.occurrences if each.rule == rule.name}


def _violations(rule: Rule, facts: Facts) -> Iterator[Violation]:
    warned, found = _warned(rule, facts), {}
    for deadline, forecast in forecasts(rule, facts):
        run, key = deadline.run, f"{deadline.run.dag_id} {deadline.at.isoformat()}"
        # This close, a recovery would be announced after the deadline, perhaps beside the late alert.
        stays = (run.dag_id, deadline.at) in warned and deadline.at - facts.now <= rule.settle
        if key not in found and (forecast.verdict == "at_risk" or stays):
            sentence = _sentence(forecast, deadline.at, rule.condition.zone, facts.now)
            subject, event = run_violation(facts, run, (deadline.at.timestamp(),), sentence)
            found[key] = Violation(subject, replace(event, context=Context(deadline_at=deadline.at)))
    # A poll's queries see different moments, and so can miss work that passes from one DAG to the next.
    since = facts.first_seen.see(f"at risk under {rule.name}", dict.fromkeys(found, facts.now))
    may_open = rule.condition.has_deadline_on(facts.now.astimezone(rule.condition.zone).date())
    for key, each in found.items():
        if (may_open and since[key] < facts.now) or (
            each.event.dag_id,
            each.event.context.deadline_at,
        ) in warned:
            yield each


def _ending(occurrence: Event, facts: Facts) -> OccurrenceEnd:
    """Returns how a warning ends that is no longer found: as a recovery, or by giving way to lateness."""
    dag_id, deadline = occurrence.dag_id, occurrence.context.deadline_at or facts.now
    run = facts.run_of(occurrence)
    for each in filter(None, (run, *facts.latest_runs([dag_id]).get(dag_id, ()))):
        if each.state == "success" and each.ended_at and occurrence.at <= each.ended_at <= deadline:
            return "success"
    if deadline <= facts.now:
        return "skipped"
    open_runs = (each for each in facts.open_runs if each.dag_id == dag_id and each.run_type != "backfill")
    run = run if run is None or run.state != "failed" else next(open_runs, None)
    forecast = facts.forecaster([dag_id]).forecast(RunDeadline(dag_id, run.run_id if run else "", deadline))
    return "skipped" if forecast.verdict == "at_risk" else "success"


def _sentence(forecast: Forecast, deadline: datetime, zone: tzinfo, now: datetime) -> str:
    """Names no other DAG, as everyone who may read this DAG can see it."""

    def clock(moment: datetime) -> str:
        local = moment.astimezone(zone)
        is_same_day = local.date() == deadline.astimezone(zone).date()
        return f"{local:%H:%M}" if is_same_day else f"{local:%Y-%m-%d %H:%M}"

    def about(moment: datetime) -> str:
        unit = _COARSE if moment - now > _COARSE_FROM else _FINE
        return f"about {clock(moment + (deadline - moment) % unit)}"

    expected, if_fixed = forecast.expected_at, forecast.expected_if_fixed_at
    if forecast.cause and forecast.cause.state in NEEDS_A_FIX:
        status = "it cannot make that without a fix"
        status += f", and is otherwise expected at {about(expected)}" if expected else ""
    elif expected:
        status = f"it is expected at {about(expected)}"
    else:
        status = "it is not expected in time" if forecast.verdict == "at_risk" else "it is not done yet"
    sentence = f"Due by {time_text(deadline, zone)}; {status}."
    if forecast.fix_by and forecast.fix_by > now:
        return f"{sentence} The cause must be fixed by {clock(forecast.fix_by)}."
    if if_fixed and if_fixed > deadline and (expected is None or if_fixed < expected):
        return f"{sentence} Even with a fix now, it would finish at {about(if_fixed)}."
    return sentence


def _past_sentence(sentence: str) -> str:
    return sentence.partition("; ")[0] + "; it was at risk of missing that."


DEFINED = (
    ConditionKind(
        name="dag_at_risk",
        scope="dag",
        labels=labels_of("dag", "run"),
        evaluator=KindEvaluator(_violations, _ending, past_sentence=_past_sentence, follows_violation=True),
        phrases=Phrases(
            one="may miss its deadline",
            several="may miss their deadlines",
            past="looked set to miss a deadline",
            opens_when="a DAG is not expected to succeed {deadline}",
        ),
        backtest=None,
        has_chain=True,
    ),
)
