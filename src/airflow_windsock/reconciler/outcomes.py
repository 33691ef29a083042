"""Turns changed rows into events, in the same way for a live pass and for history."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from airflow_windsock.host.db import catalog, mapped_items, runs, tries
from airflow_windsock.host.db.graphs import Graph, Graphs
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.records import Instance, LogEntry, RunRow, TaskKey, TryRow
from airflow_windsock.host.db.user_actions import CLEARED, UserAction
from airflow_windsock.ingest.error_text import storable
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import NO_CONTEXT, Context, Event
from airflow_windsock.reconciler import run_outcomes, try_outcomes
from airflow_windsock.reconciler.run_outcomes import RunOutcome
from airflow_windsock.reconciler.try_outcomes import TryOutcome

T = TypeVar("T")


class Outcome(NamedTuple):
    """An event as Airflow's tables alone describe it, before snapshots and logs are added."""

    event: Event
    began_at: datetime | None = None  # an earlier snapshot is of a deleted run with the same id
    first_failure: "Outcome | None" = None  # the task whose error a failed run takes
    row: TryRow | None = None  # of a task


class Profiles:
    """Caches each DAG's labels and graph, which its events need."""

    def __init__(self, graphs: Graphs) -> None:
        self._graphs = graphs
        self._known: dict[str, tuple[Dag, Graph]] = {}

    def of(self, reading: Reading, dag_ids: set[str]) -> Mapping[str, tuple[Dag, Graph]]:
        new = dag_ids - self._known.keys()
        dags, graphs = catalog.by_id(reading, new), self._graphs.latest(reading, new)
        self._known |= {id_: (dags.get(id_) or Dag(id_), graphs.get(id_) or Graph()) for id_ in new}
        return self._known


def in_order(event: Event) -> tuple[datetime, bool]:
    return event.at, event.kind == "dag"


def read(
    reading: Reading,
    profiles: Profiles,
    changed: Sequence[TryRow],
    run_ids: Collection[int],
    actions: Sequence[UserAction],
    cleared: Sequence[run_outcomes.Cleared] = (),
) -> list[Outcome]:
    """Return the outcomes of these tries and runs, and perhaps others of the same tasks and runs."""
    if not (changed or run_ids):  # as in most passes, where building the queries would be a fifth of the cost
        return []
    by_id = runs.by_id(reading, {*run_ids, *(row.run for row in changed)})
    of_dag = profiles.of(reading, {run.dag_id for run in by_id.values()})
    ended = [by_id[id_] for id_ in run_ids if id_ in by_id]
    named: dict[tuple[str, str], list[run_outcomes.Cleared]] = {}
    for past in cleared:
        named.setdefault((past.dag_id, past.run_id), []).append(past)
    failed = {run.id for run in ended if run.state == "failed" or (run.dag_id, run.run_id) in named}
    if large := mapped_items.large_runs(reading, failed):
        examples = (row for id_ in large for row in mapped_items.examples(reading, id_))
        changed, failed = list(dict.fromkeys([*changed, *examples])), failed - large
    actions_on = _Actions(actions)

    rows = _complete(reading, by_id, changed, failed, actions_on)
    classified = _classify(reading, by_id, rows, actions_on)
    outcomes: list[Outcome] = []
    for run in by_id.values():
        dag, graph = of_dag[run.dag_id]
        outcomes += [_task_outcome(run, dag, graph, each) for each in classified[run.id]]
    for run in ended:
        dag, graph = of_dag[run.dag_id]
        seen = named.get((run.dag_id, run.run_id), ())
        found = run_outcomes.classify(
            run, rows[run.id], classified[run.id], actions_on(run), graph.run_timeout, seen
        )
        outcomes += (_run_outcome(run, dag, graph, outcome) for outcome in found)
    return outcomes


class _Actions:
    """Indexes people's marks and clears by run."""

    def __init__(self, actions: Iterable[UserAction]) -> None:
        self._by_run: dict[tuple[str | None, str | None], list[UserAction]] = {}
        for action in actions:
            self._by_run.setdefault((action.dag_id, action.run_id), []).append(action)

    def __call__(self, run: RunRow) -> list[UserAction]:
        if not self._by_run:
            return []
        keys = ((dag_id, run_id) for dag_id in (run.dag_id, None) for run_id in (run.run_id, None))
        found = (action for key in keys for action in self._by_run.get(key, ()))
        return sorted(found, key=lambda action: action.at)


def _is_plain(row: TryRow, actions: Sequence[UserAction]) -> bool:
    acted_on = actions and any(try_outcomes.follows(each, row.updated_at, row.ended_at) for each in actions)
    return not acted_on and try_outcomes.is_plain(row)


def _complete(
    reading: Reading,
    by_id: dict[int, RunRow],
    changed: Sequence[TryRow],
    failed: set[int],
    actions_on: _Actions,
) -> dict[int, list[TryRow]]:
    """Return the rows by run, adding a task's other tries where needed, and every try of a failed run."""
    others = [row for row in changed if row.run in by_id and row.run not in failed]
    actions = {id_: actions_on(run) for id_, run in by_id.items()}
    involved = {(row.run, row.task_id) for row in others if not _is_plain(row, actions[row.run])}
    rows = defaultdict(list)
    for row in (
        *(row for row in others if (row.run, row.task_id) not in involved),
        *_about(
            tries.of_tasks, reading, by_id, [row for row in others if (row.run, row.task_id) in involved]
        ),
        *tries.of_runs(reading, failed),
    ):
        rows[row.run].append(row)
    return rows


def _classify(
    reading: Reading, by_id: dict[int, RunRow], rows: dict[int, list[TryRow]], actions_on: _Actions
) -> dict[int, list[TryOutcome]]:
    classified: dict[int, list[TryOutcome]] = defaultdict(list)
    involved: dict[tuple[int, Instance], list[TryRow]] = {}
    for id_, run in by_id.items():
        actions = actions_on(run)
        instances = {row.instance for row in rows[id_] if not _is_plain(row, actions)}
        for row in rows[id_]:
            if instances and row.instance in instances:
                involved.setdefault((id_, row.instance), []).append(row)
            elif try_outcome := try_outcomes.plain(row):
                classified[id_].append(try_outcome)

    logs: dict[object, list[LogEntry]] = defaultdict(list)
    for entry in _about(tries.entries, reading, by_id, [own_rows[0] for own_rows in involved.values()]):
        logs[entry[:4]].append(entry)
        logs[entry.try_id].append(entry)
    for (id_, (task_id, map_index, iteration)), own_rows in involved.items():
        run = by_id[id_]
        if iteration:  # only the id tells the entries of one iteration from those of another
            own = [entry for row in own_rows for entry in logs[row.id]]
        else:
            own = logs[run.dag_id, run.run_id, task_id, map_index]
        actions = [action for action in actions_on(run) if action.reaches_task(task_id, map_index, iteration)]
        clears = [action.at for action in actions if action.state == CLEARED]
        reports = reading.layout.reports(own_rows, list(_since_creation(own, run)), clears)
        classified[id_] += try_outcomes.classify(reports, actions)
    return classified


def _about(
    read: Callable[..., list[T]], reading: Reading, by_id: dict[int, RunRow], rows: Sequence[TryRow]
) -> list[T]:
    """Read about the tasks of these rows, but of a mapped task only the slices that they are in."""

    def keys(some: Iterable[TryRow]) -> set[TaskKey]:
        return {(by_id[row.run].dag_id, by_id[row.run].run_id, row.task_id) for row in some}

    whole = keys(row for row in rows if row.map_index < 0 or row.iteration_number is not None)
    mapped = keys(rows) - whole
    return read(reading, whole) + read(reading, mapped, {row.map_index for row in rows if row.map_index >= 0})


def _since_creation(entries: Sequence[LogEntry], run: RunRow) -> Iterator[LogEntry]:
    """Drop the entries of a deleted run with the same id, since the log outlives a run."""
    return (entry for entry in entries if run.created_at is None or entry.at >= run.created_at)


def _task_outcome(run: RunRow, dag: Dag, graph: Graph, try_outcome: TryOutcome) -> Outcome:
    row, state, at, reason, marked_by = try_outcome
    failure = state in ("failed", "retry")
    ran = reason.cause != "never_started" and state not in ("skipped", "upstream_failed")
    event = Event(
        "task",
        state,
        run.dag_id,
        run.run_id,
        at,
        run.run_at,
        row.task_id,
        row.map_index,
        row.number,
        run.key,
        run.run_type,
        graph.owners.get(row.task_id) or dag.owners,
        dag.tags,
        dag.bundle,
        dag.team,
        row.pool,
        row.queue,
        row.operator,
        iteration=row.iteration,
        error=reason.error,
        error_type=reason.error_type,
        cause=reason.cause,
        marked_by=marked_by,
        duration=row.total_duration if ran else None,
        context=_context_of(row) if failure else NO_CONTEXT,
    )
    return Outcome(event, run.created_at, row=row)


def _context_of(row: TryRow) -> Context:
    map_name = storable(row.map_name) if row.map_name and row.map_index >= 0 else None
    return Context(max_attempts=max((row.max_tries or 0) + 1, row.number), map_name=map_name)


def _run_outcome(run: RunRow, dag: Dag, graph: Graph, outcome: RunOutcome) -> Outcome:
    failure = outcome.state == "failed"
    context = Context(failed_tasks=outcome.failed_tasks, cut_off=outcome.cut_off) if failure else NO_CONTEXT
    event = Event(
        kind="dag",
        state=outcome.state,
        dag_id=run.dag_id,
        run_id=run.run_id,
        run_key=run.key,
        run_at=run.run_at,
        run_type=run.run_type,
        at=outcome.at,
        attempt=outcome.attempt,
        **dag.labels,
        error=outcome.reason.error,
        error_type=outcome.reason.error_type,
        cause=outcome.reason.cause,
        marked_by=outcome.marked_by,
        duration=outcome.duration,
        context=context,
    )
    first = _task_outcome(run, dag, graph, outcome.first_failure) if outcome.first_failure else None
    return Outcome(event, run.created_at, first)
