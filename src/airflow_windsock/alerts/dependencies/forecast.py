"""Whether a run will meet its deadline, and if not, why and by when that must be fixed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import isfinite
from typing import Literal, NamedTuple

from airflow_windsock.alerts.dependencies.delays import earlier_delay
from airflow_windsock.alerts.dependencies.estimates import Estimate, FailedWork
from airflow_windsock.alerts.dependencies.estimator import Estimator
from airflow_windsock.alerts.dependencies.graph import DependencyGraph
from airflow_windsock.alerts.dependencies.state import DagState
from airflow_windsock.model.chains import NEEDS_A_FIX, ChainStep

# A warning begins at a later expected finish than it ends at, so that it does not flap. Both margins are
# shares of the time left, since a forecast is less certain the further it looks.
WARN_MARGIN = 0.25
RECOVER_MARGIN = 0.15
LEAST_RECOVER_MARGIN = 300.0  # seconds

ForecastVerdict = Literal[
    "on_course",
    "at_risk",
    "too_little_history",  # a DAG on the way has had too few successful runs
    "unknown",  # it waits for something that no DAG shows
]
_FIXABLE = (*NEEDS_A_FIX, "slow", "pool", "queued", "retrying")


class RunDeadline(NamedTuple):
    dag_id: str
    run_id: str  # empty for the DAG's next run
    at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    verdict: ForecastVerdict
    chain: tuple[ChainStep, ...] = ()  # from the run's last task to the root cause
    expected_at: datetime | None = None  # if nobody steps in; None if that is never, or unknown
    expected_if_fixed_at: datetime | None = None  # if the cause is fixed now
    fix_by: datetime | None = None  # when the cause must start anew to meet the deadline; it may have passed

    @property
    def cause(self) -> ChainStep | None:
        return self.chain[-1] if self.chain else None


class Forecaster:
    """Forecasts deadlines at one moment. Work that several runs wait for is estimated once."""

    def __init__(self, graph: DependencyGraph, dags: Mapping[str, DagState], now: datetime) -> None:
        self._estimator = Estimator(graph, dags, now)
        self._graph, self._dags, self._now = graph, dags, now

    def chain(self, dag_id: str, run_id: str = "", task_id: str | None = None) -> tuple[ChainStep, ...]:
        """What a run or a task waits for, down to the root cause. Without `run_id`, the DAG's next run."""
        return self._steps(self._estimator.estimate(dag_id, run_id, task_id))

    def chain_of_start(self, dag_id: str) -> tuple[ChainStep, ...]:
        """What keeps the DAG's next run from starting."""
        return self._steps(self._estimator.estimate_start(dag_id))

    def chain_of_asset(self, name: str) -> tuple[ChainStep, ...]:
        """What the next update of an asset waits for."""
        return self._steps(self._estimator.estimate_update(name))

    def forecast(self, deadline: RunDeadline, *, warned: bool = False) -> Forecast:
        """`warned` says that the last verdict on this deadline was "at_risk"."""
        estimate = self._estimator.estimate(deadline.dag_id, deadline.run_id)
        verdict, chain = self._verdict(estimate, deadline, warned), estimate.chain
        steps = self._steps(estimate)
        if not (estimate.has_history and estimate.is_traced):
            return Forecast(verdict=verdict, chain=steps)
        work = chain.work if chain and steps[-1].state in _FIXABLE else None
        return Forecast(
            verdict=verdict,
            chain=steps,
            expected_at=self._in(estimate.done_in),
            expected_if_fixed_at=None if work is None else self._in(estimate.if_fixed),
            fix_by=None if work is None else deadline.at - timedelta(seconds=work),
        )

    def put_at_risk(self, deadlines: Iterable[RunDeadline]) -> dict[FailedWork, list[RunDeadline]]:
        """The deadlines that each failed task puts at risk, earliest first."""
        found: dict[FailedWork, list[RunDeadline]] = {}
        for deadline in sorted(deadlines, key=lambda each: each.at):
            estimate = self._estimator.estimate(deadline.dag_id, deadline.run_id)
            if estimate.chain and self._verdict(estimate, deadline, warned=False) == "at_risk":
                root, left = estimate.chain.root, (deadline.at - self._now).total_seconds()
                for failure, until in estimate.failures.items():
                    if until > left or failure == (root.dag_id, root.run_id, root.task_id):
                        found.setdefault(failure, []).append(deadline)
        return found

    def _verdict(self, estimate: Estimate, deadline: RunDeadline, warned: bool) -> ForecastVerdict:
        left = (deadline.at - self._now).total_seconds()
        if warned:
            margin = -max(left * RECOVER_MARGIN, LEAST_RECOVER_MARGIN)
        else:  # the sooner someone hears of what needs a fix, the likelier it comes in time
            margin = 0.0 if estimate.needs_a_fix else left * WARN_MARGIN
        fits = estimate.chain is None or estimate.done_in <= left + margin
        # What cannot be estimated counts as taking no time, so it is no reason to doubt a miss.
        if not fits and (estimate.has_history or estimate.needs_a_fix):
            return "at_risk"
        if not estimate.has_history:
            return "too_little_history"
        return "on_course" if estimate.is_traced else "unknown"

    def _in(self, seconds: float) -> datetime | None:
        return self._now + timedelta(seconds=seconds) if isfinite(seconds) else None

    def _steps(self, estimate: Estimate) -> tuple[ChainStep, ...]:
        if estimate.chain is None:
            return ()
        steps, root = tuple(estimate.chain.steps()), estimate.chain.root
        may_be_blameless = root.state in ("running", "slow", "queued", "not_started")
        earlier = may_be_blameless and earlier_delay(self._graph, self._dags, root, self._now)
        return (*steps, earlier) if earlier else steps
