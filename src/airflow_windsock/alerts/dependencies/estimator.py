"""Follows what a run waits for, to when it is expected to finish and to what holds it up."""

from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from airflow_windsock.alerts.conditions.facts import UNDER_WAY, WAITING
from airflow_windsock.alerts.dependencies.durations import OVERRUN, UsualDurations
from airflow_windsock.alerts.dependencies.estimates import DONE, UNKNOWN, Estimate, all_of, any_of, blocked
from airflow_windsock.alerts.dependencies.graph import AssetCondition, AssetRef, DependencyGraph, TaskRef
from airflow_windsock.alerts.dependencies.sensors import awaited_run, awaited_tasks
from airflow_windsock.alerts.dependencies.state import DagState, RunState, TaskState
from airflow_windsock.model.chains import ChainStep, StepState

# A method that needs another estimate yields a question, which is a method and its arguments, and is sent
# the answer. Unlike recursion, that has no limit on depth, answers each question once, and shows a cycle.
Question = tuple[Any, ...]
Answer = Generator[Question, Estimate, Estimate]

_OVER = ("success", "skipped", "removed")
_RUNS_AFTER_A_FAILURE = ("all_done", "all_failed", "none_skipped", "one_done")
_NEEDS_ONE_PARENT = ("one_success", "one_done")


class Estimator:
    """Estimates work at one moment. `dags` may grow, but only by DAGs with all that is upstream of them."""

    def __init__(self, graph: DependencyGraph, dags: Mapping[str, DagState], now: datetime) -> None:
        self._graph, self._now = graph, now
        self._links = graph.links
        self._dags = dags
        self._next_runs: dict[str, RunState] = {}
        self._durations: dict[str, UsualDurations] = {}
        self._answers: dict[Question, Estimate] = {}

    def estimate(self, dag_id: str, run_id: str = "", task_id: str | None = None) -> Estimate:
        """Of a run, or of one of its tasks. Without `run_id`, of the DAG's next run."""
        if dag_id not in self._dags or (task_id and task_id not in self._links[dag_id].upstream):
            return UNKNOWN
        runs = self._dags[dag_id].runs if run_id else [self._next_run(dag_id)]
        run = next((run for run in runs if run.run_id == run_id), None)
        if run is None:
            return UNKNOWN
        return self._ask((Estimator._task, run, task_id) if task_id else (Estimator._run, run))

    def estimate_start(self, dag_id: str) -> Estimate:
        """Of the start of a DAG's next run."""
        return self._ask((Estimator._start, self._next_run(dag_id))) if dag_id in self._dags else UNKNOWN

    def estimate_update(self, asset: str) -> Estimate:
        """Of an asset's next update."""
        return self._ask((Estimator._first_of, tuple(self._graph.producers_of(asset))))

    def _ask(self, first: Question) -> Estimate:
        question = first
        stack: list[tuple[Question, Answer]] = []
        while True:
            answer: Any = self._answers.get(question)
            if answer is None:
                self._answers[question] = UNKNOWN  # which is what a cycle finds
                stack.append((question, question[0](self, *question[1:])))
            while stack:
                try:
                    question = stack[-1][1].send(answer)
                    break
                except StopIteration as end:
                    answer = self._answers[stack.pop()[0]] = end.value
            else:
                return self._answers[first]

    def _combine(
        self, combine: Callable[[list[Estimate]], Estimate], questions: Iterable[Question]
    ) -> Answer:
        parts = []
        for question in questions:
            parts.append((yield question))
        return combine(parts)

    # Within a run

    def _run(self, run: RunState) -> Answer:
        if run.state == "success":
            return DONE
        leaves = self._links[run.dag_id].leaves
        tasks = yield from self._combine(all_of, ((Estimator._task, run, leaf) for leaf in leaves))
        return self._failed_run(run) if run.state == "failed" and not tasks.needs_a_fix else tasks

    def _task(self, run: RunState, task_id: str) -> Answer:
        task, links = run.task(task_id), self._links[run.dag_id]
        if task.state in _OVER:
            return DONE
        durations = self._durations_of(run.dag_id)
        is_link = task_id in links.sensors or task_id in links.triggers
        awaited = (yield from self._awaited(run, task_id, task)) if is_link else None
        if task.state == "failed":
            return self._failed_task(run, task_id, task, awaited)
        if task.state in UNDER_WAY and awaited is None:
            return self._running_task(run, task_id, task)
        before = DONE if task.state in UNDER_WAY else (yield Estimator._ready, run, task_id)
        if awaited is not None:  # its usual duration is mostly the wait that is estimated here
            before, seconds = all_of([before, awaited]), durations.delay
        else:
            seconds = durations.from_start(task_id)
        if before.chain:
            return before.then(self._step(run, task_id, "waiting", task.since), seconds, durations.known)
        if task.state == "upstream_failed":  # and what failed has been cleared or marked without it
            return self._failed_task(run, task_id, task, None)
        waited = self._elapsed(task) * OVERRUN if task.state in WAITING else 0.0
        step = replace(self._step(run, task_id, _unblocked_state(task), task.since), pool=task.full_pool)
        return before._replace(done_in=waited).then(step, seconds, durations.known)

    def _ready(self, run: RunState, task_id: str) -> Answer:
        """When a task can start."""
        links = self._links[run.dag_id]
        rule, parents = links.trigger_rules.get(task_id), links.upstream[task_id]
        if not parents or rule == "always":
            return (yield Estimator._start, run)
        parts = []
        for parent in parents:
            part = yield Estimator._task, run, parent
            parts.append(DONE if rule in _RUNS_AFTER_A_FAILURE and _failed_in(run, part) else part)
        ready = any_of(parts) if rule in _NEEDS_ONE_PARENT else all_of(parts)
        return all_of([ready, stopped]) if run.run_id and (stopped := self._stopped(run)) else ready

    def _running_task(self, run: RunState, task_id: str, task: TaskState) -> Estimate:
        durations, elapsed = self._durations_of(run.dag_id), self._elapsed(task)
        step = self._step(
            run, task_id, "slow" if durations.is_slow(task_id, elapsed) else "running", task.since
        )
        left = durations.left(task_id, elapsed)
        restarted = DONE.then(step, durations.from_start(task_id), durations.known)
        return restarted._replace(done_in=left, if_fixed=min(left, restarted.if_fixed))

    def _failed_task(
        self, run: RunState, task_id: str, task: TaskState, awaited: Estimate | None
    ) -> Estimate:
        durations, step = self._durations_of(run.dag_id), self._step(run, task_id, "failed", task.since)
        if awaited is None or awaited.chain is None:
            return blocked(step, durations.from_start(task_id), durations.known)
        both = all_of([blocked(step, durations.delay, durations.known), awaited])
        # It gave up waiting. If what it waited for is broken too, that is the root cause.
        return both._replace(chain=awaited.then(step, durations.delay).chain) if awaited.needs_a_fix else both

    def _failed_run(self, run: RunState) -> Estimate:
        """A run that timed out or was marked, in which no task need have failed."""
        step = self._step(run, None, "failed")
        return blocked(step, step.usual.total_seconds() if step.usual else 0.0, step.usual is not None)

    # Between DAGs

    def _start(self, run: RunState) -> Answer:
        if stopped := self._stopped(run):
            return stopped
        start = yield from self._call_for(run)
        dag = self._dags[run.dag_id]
        running = [each for each in dag.runs if each.state == "running"]
        if run.state == "running" or not dag.max_active_runs or len(running) < dag.max_active_runs:
            return start
        room = yield from self._combine(any_of, ((Estimator._run, each) for each in running))
        # A run that is bound to fail makes room too.
        return (
            all_of([start, room.then(self._step(run, None, "waiting"))])
            if room.chain and not room.failures
            else start
        )

    def _call_for(self, run: RunState) -> Answer:
        """When its timetable, its assets or a trigger will call for the run."""
        if run.run_id:
            return self._timer(run) if run.state == "queued" else DONE
        links = self._links[run.dag_id]
        ways = [self._timer(run)] if run.due_at else []
        if links.assets:
            ways.append((yield from self._assets(run, links.assets)))
        if ways:
            return all_of(ways) if links.needs_time_and_assets else any_of(ways)
        trigger = yield from self._first_of(self._graph.triggered_by(run.dag_id))
        return trigger.then(self._step(run, None, "waiting" if trigger.chain else "unknown"))

    def _assets(self, run: RunState, condition: AssetCondition) -> Answer:
        if not isinstance(condition, AssetRef):
            parts = []
            for part in condition.parts:
                parts.append((yield from self._assets(run, part)))
            return all_of(parts) if condition.needs == "all" else any_of(parts)
        if condition in self._dags[run.dag_id].updated_assets:
            return DONE
        update = yield from self._first_of(self._graph.producers(condition))
        step = self._step(run, None, "waiting" if update.chain else "unknown")
        return update.then(replace(step, asset=condition.value))

    def _first_of(self, tasks: Collection[TaskRef]) -> Answer:
        """A DAG that is only run by hand, as for repairs, does not count beside one that runs by itself."""
        known = ((Estimator._next_success, *task) for task in tasks if task.dag_id in self._dags)
        return self._combine(lambda parts: any_of([part for part in parts if part.is_traced] or parts), known)

    def _next_success(self, dag_id: str, task_id: str) -> Answer:
        """When a task will next update its assets, or trigger its DAG."""
        trigger = self._links[dag_id].triggers.get(task_id)
        at_start = trigger is not None and trigger.waits
        method, past = (Estimator._ready, (*_OVER, *UNDER_WAY)) if at_start else (Estimator._task, _OVER)
        failed, under_way = None, []
        for run in self._dags[dag_id].runs:
            state = run.task(task_id).state
            if state == "skipped" and run.state == "failed" and not _has_failed_task(run):
                failed = self._failed_run(run)  # a timeout skips the tasks that are left
            elif state in past or (at_start and state == "failed"):
                failed = None
            elif (estimate := (yield method, run, task_id)).needs_a_fix:
                failed = estimate
            else:
                under_way.append(estimate)
        if under_way:
            return any_of(under_way)
        coming = yield method, self._next_run(dag_id), task_id
        if failed is None:
            return coming
        if not coming.is_traced:
            return failed
        either = any_of([failed, coming])
        is_idle = coming.chain is not None and coming.chain.root.state == "not_due"
        return either._replace(chain=failed.chain) if is_idle else either

    def _awaited(
        self, run: RunState, task_id: str, task: TaskState
    ) -> Generator[Question, Estimate, Estimate | None]:
        """What a sensor or a trigger waits for in another DAG. None if that is not known."""
        links = self._links[run.dag_id]
        if (trigger := links.triggers.get(task_id)) and trigger.waits and trigger.dag_id in self._dags:
            if task.state not in (*UNDER_WAY, "failed"):
                return self._stopped(self._next_run(trigger.dag_id))
            runs = self._dags[trigger.dag_id].runs
            is_its_own = runs and runs[-1].due_at and run.due_at and runs[-1].due_at >= run.due_at
            return (yield Estimator._run, runs[-1]) if is_its_own else None
        sensor = links.sensors.get(task_id)
        if sensor is None or sensor.dag_id not in self._dags:
            return None
        task_ids = awaited_tasks(sensor, self._links[sensor.dag_id])
        own_dag, other_dag = self._dags[run.dag_id], self._dags[sensor.dag_id]
        other = awaited_run(run, own_dag, other_dag, self._next_run(sensor.dag_id), self._now)
        if task_ids is None or other is None:
            return None
        questions: list[Question] = [(Estimator._task, other, each) for each in task_ids]
        awaited = yield from self._combine(all_of, questions or [(Estimator._run, other)])
        return awaited if awaited.is_traced or awaited.needs_a_fix else None

    def _stopped(self, run: RunState) -> Estimate | None:
        dag = self._dags[run.dag_id]
        if dag.broken or dag.paused:
            return blocked(self._step(run, None, "import_error" if dag.broken else "paused"))
        return None

    def _timer(self, run: RunState) -> Estimate:
        wait = (run.due_at - self._now).total_seconds() if run.due_at else 0.0
        if wait <= 0:
            return DONE
        return Estimate(wait, wait).then(self._step(run, None, "not_due", run.due_at))

    # Looking up

    def _step(
        self, run: RunState, task_id: str | None, state: StepState, since: datetime | None = None
    ) -> ChainStep:
        usual = self._dags[run.dag_id].usual.get(task_id or "")
        return ChainStep(run.dag_id, run.run_id, task_id, state, since, usual)

    def _elapsed(self, task: TaskState) -> float:
        return max((self._now - task.since).total_seconds(), 0.0) if task.since else 0.0

    def _next_run(self, dag_id: str) -> RunState:
        if dag_id not in self._next_runs:
            self._next_runs[dag_id] = RunState(dag_id=dag_id, due_at=self._dags[dag_id].next_due_at)
        return self._next_runs[dag_id]

    def _durations_of(self, dag_id: str) -> UsualDurations:
        if dag_id not in self._durations:
            self._durations[dag_id] = UsualDurations(self._links[dag_id], self._dags[dag_id].usual)
        return self._durations[dag_id]


def _failed_in(run: RunState, estimate: Estimate) -> bool:
    return any((each.dag_id, each.run_id) == (run.dag_id, run.run_id) for each in estimate.failures)


def _has_failed_task(run: RunState) -> bool:
    return any(task.state == "failed" for task in run.tasks.values())


def _unblocked_state(task: TaskState) -> StepState:
    if task.full_pool:
        return "pool"
    if task.state in UNDER_WAY:
        return "running"
    if task.state in WAITING:
        return "queued"
    return "retrying" if task.state == "up_for_retry" else "not_started"
