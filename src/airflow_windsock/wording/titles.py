"""These functions write an alert's title: what it is about, and what went wrong."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from airflow_windsock.alerts.conditions.definition import Phrases
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.messages import AlertInfo, Entry
from airflow_windsock.alerts.rules import OUTCOMES, When
from airflow_windsock.base.plurals import counted
from airflow_windsock.wording.failures import name_of
from airflow_windsock.wording.text import line

CONDITIONS: Mapping[When, Phrases] = {
    **{name: kind.phrases for name, kind in KINDS.items()},
    # A DAG raises this one itself, so it has no evaluator and is not a kind.
    "check_failed": Phrases(
        one="failed", several="failed", past="failed", opens_when="a DAG's own check raises an alert"
    ),
}
_ARTICLES = {"file": "File", "asset": "Asset", "component": "The"}


class Subject(NamedTuple):
    text: str
    single: bool


def subject(entries: Sequence[Entry], count: int, heading: AlertInfo, *, more_dags: bool = False) -> Subject:
    """Returns the subject of a title. If the entries are capped, the heading's counts stand in for them."""
    if heading.when == "check_failed":
        check, dag = (line(heading.labels.get(label) or "") for label in ("check", "dag_id"))
        return Subject(f"Check {check} of {dag}", True)
    scope = KINDS[heading.when].scope if heading.when in KINDS else OUTCOMES[heading.when][0]
    whole = bool(entries) and sum(entry.count for entry in entries) >= count
    names = {name_of(entry.latest) for entry in entries}
    if scope in _ARTICLES:
        if len(names) == 1 and (whole or heading.labels.get(scope)):
            return Subject(f"{_ARTICLES[scope]} {names.pop()}", True)
        return Subject(counted(len(names), scope) if whole else f"{scope.title()}s", False)
    dags = {entry.latest.dag_id for entry in entries}
    dag_count = len(dags) if whole else heading.dags
    dag_id = heading.labels.get("dag_id") or next(iter(dags), None)
    where = line(dag_id) if dag_id and dag_count == 1 else counted(dag_count, "DAG")
    if more_dags and dag_count > 1:
        where = f"{dag_count:,} or more DAGs"
    if scope == "dag":
        return Subject(f"DAG {where}" if dag_id and dag_count == 1 else where, dag_count == 1)
    if len(names) == 1 == dag_count and (whole or heading.labels.get("task_id")):
        return Subject(names.pop(), True)
    return Subject(f"{counted(len(names), 'task') if whole else 'Tasks'} in {where}", False)


def what_went_wrong(entries: Sequence[Entry], heading: AlertInfo, *, more_dags: bool = False) -> str:
    """Returns a title such as "DAG etl is late". `more_dags` says that some DAGs may be uncounted."""
    what = subject(entries, heading.count, heading, more_dags=more_dags)
    if condition := CONDITIONS.get(heading.when):
        present = condition.one if what.single else condition.several
        return f"{what.text} {condition.past if heading.reason else present}"
    title = f"{what.text} failed"
    if heading.count > 1 and what.single:
        title += f" {counted(heading.count, 'time')}"
    if heading.when == "task_retried" and not heading.reason:
        title += ", with retries left" if heading.count > 1 else " and will be retried"
    return title


def noun(when: When) -> str:
    """Returns the noun for what an alert of this kind counts."""
    if when in CONDITIONS:
        return "occurrence"
    return "retried failure" if when == "task_retried" else "failure"
