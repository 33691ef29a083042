"""How a title names what an alert is about, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from airflow_windsock.alerts.messages import AlertInfo, Entry
from airflow_windsock.alerts.rules import When
from airflow_windsock.base.plurals import counted
from airflow_windsock.wording.failures import name_of
from airflow_windsock.wording.text import line


class ConditionWording(NamedTuple):
    of: str  # the noun for what it befalls
    one: str
    several: str
    past: str


CONDITIONS: Mapping[When, ConditionWording] = {
    "dag_missed": ConditionWording("DAG", "missed a run", "missed a run", "missed a run"),
    "dag_late": ConditionWording("DAG", "is late", "are late", "ran late"),
    "task_late": ConditionWording("task", "is late", "are late", "ran late"),
    "dag_slow": ConditionWording("DAG", "is running long", "are running long", "ran long"),
    "task_slow": ConditionWording("task", "is running long", "are running long", "ran long"),
    "task_stuck": ConditionWording("task", "is stuck", "are stuck", "got stuck"),
    "import_error": ConditionWording("file", "does not import", "do not import", "did not import"),
    "dag_auto_paused": ConditionWording(
        "DAG", "was paused by Airflow", "were paused by Airflow", "got paused"
    ),
    "asset_stale": ConditionWording("asset", "is stale", "are stale", "went stale"),
    "scheduler_down": ConditionWording("component", "is down", "are down", "went down"),
    "check_failed": ConditionWording("check", "failed", "failed", "failed"),
}
_ARTICLES = {"file": "File", "asset": "Asset", "component": "The"}


class Subject(NamedTuple):
    text: str
    single: bool


def subject(entries: Sequence[Entry], count: int, heading: AlertInfo, *, more_dags: bool = False) -> Subject:
    """The entries may be capped, and then only the heading speaks for all of them."""
    of = CONDITIONS[heading.when].of if heading.when in CONDITIONS else heading.when.partition("_")[0]
    if of == "check":
        check, dag = (line(heading.labels.get(label) or "") for label in ("check", "dag_id"))
        return Subject(f"Check {check} of {dag}", True)
    whole = bool(entries) and sum(entry.count for entry in entries) >= count
    names = {name_of(entry.latest) for entry in entries}
    if of in _ARTICLES:
        if len(names) == 1 and (whole or heading.labels.get(of)):
            return Subject(f"{_ARTICLES[of]} {names.pop()}", True)
        return Subject(counted(len(names), of) if whole else f"{of.title()}s", False)
    dags = {entry.latest.dag_id for entry in entries}
    dag_count = len(dags) if whole else heading.dags
    dag_id = heading.labels.get("dag_id") or next(iter(dags), None)
    where = line(dag_id) if dag_id and dag_count == 1 else counted(dag_count, "DAG")
    if more_dags and dag_count > 1:
        where = f"{dag_count:,} or more DAGs"
    if of.lower() == "dag":
        return Subject(f"DAG {where}" if dag_id and dag_count == 1 else where, dag_count == 1)
    if len(names) == 1 == dag_count and (whole or heading.labels.get("task_id")):
        return Subject(names.pop(), True)
    return Subject(f"{counted(len(names), 'task') if whole else 'Tasks'} in {where}", False)


def what_went_wrong(entries: Sequence[Entry], heading: AlertInfo, *, more_dags: bool = False) -> str:
    """Such as "etl.load failed 3 times" or "DAG etl is late". `more_dags`: some may be uncounted."""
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


def noun(heading: AlertInfo) -> str:
    """What the alert's count is a count of."""
    if heading.when in CONDITIONS:
        return "occurrence"
    return "retried failure" if heading.when == "task_retried" else "failure"
