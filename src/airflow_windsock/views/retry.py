"""Lists what a retry of an alert's failures would clear, and has Airflow clear it as the viewer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

from sqlalchemy.engine import Connection

from airflow_windsock.host.web.clearing import ClearedInstance, ClearRefusedError, clear_failed
from airflow_windsock.host.web.rest import RestPost
from airflow_windsock.services.operations import MAX_AUTHOR, RefusedError, wait_for_engine
from airflow_windsock.store import actions, events, retries
from airflow_windsock.store.retries import FailedInstance, FailedRun
from airflow_windsock.views.alert_detail import find_visible
from airflow_windsock.views.alert_list import AlertSummary
from airflow_windsock.views.viewer import Viewer
from airflow_windsock.wording import retries as wording
from airflow_windsock.wording.text import line

MOST_RUNS = 20  # at once: each takes a request to Airflow

_REFUSALS = {
    401: "Airflow did not accept your login. Log in again.",
    403: "Airflow does not let you clear this DAG's tasks. That needs the right to edit its task instances.",
    404: "Airflow no longer has this run.",
}
_CHANGED = "What Airflow would clear has changed since it was listed. Choose Retry again, for the new list."


@dataclass(frozen=True)
class RunClearing:
    """Airflow's answer to clearing one run, or to a dry run of that."""

    run: FailedRun
    instances: list[ClearedInstance] = field(default_factory=list)
    failures: list[int] = field(default_factory=list)  # the alert's, among those instances
    refusal: str | None = None
    is_forbidden: bool = False

    @property
    def checksum(self) -> int:
        """Stands for the run and its instances in a confirmation, so that only what was listed is cleared."""
        names = sorted(repr((e.dag_id, e.task_id, e.map_index, e.iteration)) for e in self.instances)
        return int(blake2b(repr((self.run.seq, names)).encode(), digest_size=7).hexdigest(), 16)


@dataclass(frozen=True)
class RetryPlan:
    alert: AlertSummary
    runs: list[RunClearing]  # one page of them
    total_runs: int
    paused: frozenset[str]  # DAGs
    unreadable: frozenset[str]  # DAGs behind an ExternalTaskMarker, whose tasks are only counted
    last_retry: int  # the confirmation repeats it, and so counts only once


def plan_retry(viewer: Viewer, post: RestPost, alert_id: int, offset: int = 0) -> RetryPlan:
    """Ask Airflow what it would clear in the runs of an alert's unresolved failures."""
    readable = viewer.access.readable
    with viewer.store.reading() as db:
        alert = find_visible(db, viewer, alert_id)[1].summary
        last_retry = retries.last_action_id(db, alert_id)
        total = 0 if alert.closed_at else retries.count_failed_runs(db, alert_id, readable)
        runs = retries.failed_runs(db, alert_id, readable, MOST_RUNS, offset) if total else []
        failed = _failed_in(db, alert_id, runs)
    answers = [_clear(post, run, instances, dry_run=True) for run, instances in failed.items()]
    paused = frozenset(dag.dag_id for dag in viewer.dags.values() if dag.paused)
    dag_ids = {instance.dag_id for each in answers for instance in each.instances}
    unreadable = frozenset(dag_id for dag_id in dag_ids if not viewer.access.may_read(dag_id))
    return RetryPlan(alert, answers, total, paused, unreadable, last_retry)


def retry(
    viewer: Viewer,
    post: RestPost,
    alert_id: int,
    seqs: Collection[int],
    checksums: Collection[int],
    last_retry: int,
) -> list[RunClearing]:
    """Clear the runs of a plan, each named by its `seq`, and record what Airflow has accepted.

    Nothing is cleared if the alert has closed, or has been retried, since the plan was made.
    """
    if len(seqs) > MOST_RUNS:
        raise RefusedError(f"At most {MOST_RUNS} runs can be retried at once.")
    with viewer.store.reading() as db:
        alert, _ = find_visible(db, viewer, alert_id)
        if alert.closed_at or retries.last_action_id(db, alert_id) != last_retry:
            return []
        failed = _failed_in(db, alert_id, retries.runs_of(db, alert_id, viewer.access.readable, seqs))
        after_seq = events.last_seq(db)
    answers = [_clear_as_listed(post, run, instances, checksums) for run, instances in failed.items()]
    if accepted := [each for each in answers if each.instances]:
        _record(viewer, alert_id, accepted, after_seq)
    return answers


def _failed_in(
    db: Connection, alert_id: int, runs: Sequence[FailedRun]
) -> dict[FailedRun, list[FailedInstance]]:
    return {run: retries.failed_instances(db, alert_id, run) for run in runs}


def _clear_as_listed(
    post: RestPost, run: FailedRun, failed: Sequence[FailedInstance], checksums: Collection[int]
) -> RunClearing:
    """Clear a run, unless its list has changed: Airflow also takes whatever has failed downstream since."""
    listed = _clear(post, run, failed, dry_run=True)
    if not listed.instances:
        return listed
    if listed.checksum not in checksums:
        return RunClearing(run, refusal=_CHANGED)
    return _clear(post, run, failed, dry_run=False)


def _clear(post: RestPost, run: FailedRun, failed: Sequence[FailedInstance], *, dry_run: bool) -> RunClearing:
    # An alert holds failures of tasks or of runs, never both.
    task_ids = {each.task_id for each in failed if each.task_id} or None
    try:
        instances = clear_failed(post, run.dag_id, run.run_id, task_ids, dry_run=dry_run)
    except ClearRefusedError as error:
        other = f"Airflow answered with status {error.status}. {line(error.detail, 500)}".strip()
        return RunClearing(run, refusal=_REFUSALS.get(error.status, other), is_forbidden=error.status == 403)
    cleared = {(each.task_id, each.map_index, each.iteration) for each in instances}
    failures = [
        seq
        for seq, task_id, map_index, iteration in failed
        if task_id is None or (task_id, map_index, iteration) in cleared or (task_id, None, None) in cleared
    ]
    return RunClearing(run, instances, failures)


def _record(viewer: Viewer, alert_id: int, accepted: Sequence[RunClearing], after_seq: int) -> None:
    comment = wording.cleared(sum(len(each.instances) for each in accepted), len(accepted))
    author = line(viewer.access.user, MAX_AUTHOR)
    with viewer.store.writing() as db:
        action_id = actions.request(db, "retry", alert_id, author, comment, viewer.now)
        retries.add(db, action_id, (seq for each in accepted for seq in each.failures), after_seq)
    wait_for_engine(viewer.store, action_id, viewer.now)
