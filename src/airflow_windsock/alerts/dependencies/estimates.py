"""When a piece of work is expected to be done, and how such estimates combine. Times are seconds from now."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from airflow_windsock.model.chains import NEEDS_A_FIX, ChainStep


class FailedWork(NamedTuple):
    """A task that has failed for good or, without `task_id`, a run in which no task has."""

    dag_id: str
    run_id: str
    task_id: str | None


class LinkedSteps(NamedTuple):
    """A chain as a linked list, so that all that wait for one step share the rest."""

    step: ChainStep
    rest: "LinkedSteps | None"
    root: ChainStep
    work: float  # how long its steps usually take, from a new start of the root

    def steps(self) -> Iterator[ChainStep]:
        link: LinkedSteps | None = self
        while link:
            yield link.step
            link = link.rest


class Estimate(NamedTuple):
    """When some work will be done, and what it waits for."""

    done_in: float = 0.0  # if nobody steps in, so it may be infinite
    if_fixed: float = 0.0  # if all that needs a fix gets it now
    chain: LinkedSteps | None = None  # of what is done last
    # What has failed upstream, each with the time until a later run makes up for it.
    failures: Mapping[FailedWork, float] = {}
    has_history: bool = True
    is_traced: bool = True  # false where something unknown has to happen first, which may take any time

    def then(self, step: ChainStep, seconds: float = 0.0, has_history: bool = True) -> "Estimate":
        """With a step that follows this work."""
        rest = self.chain
        chain = (
            LinkedSteps(step, rest, rest.root, rest.work + seconds)
            if rest
            else LinkedSteps(step, None, step, seconds)
        )
        done_in, if_fixed = self.done_in + seconds, self.if_fixed + seconds
        return Estimate(
            done_in, if_fixed, chain, self.failures, self.has_history and has_history, self.is_traced
        )

    @property
    def needs_a_fix(self) -> bool:
        return self.chain is not None and self.chain.root.state in NEEDS_A_FIX


DONE = Estimate()
UNKNOWN = Estimate(is_traced=False)


def blocked(step: ChainStep, seconds: float = 0.0, has_history: bool = True) -> Estimate:
    """Work that goes on only once someone has fixed this step."""
    failures = {FailedWork(step.dag_id, step.run_id, step.task_id): inf} if step.state == "failed" else {}
    return Estimate(done_in=inf, failures=failures).then(step, seconds, has_history)


def all_of(parts: Sequence[Estimate]) -> Estimate:
    if len(parts) < 2:
        return parts[0] if parts else DONE
    last = max(parts, key=lambda part: (part.done_in, part.chain.work if part.chain else -1.0))
    return Estimate(
        last.done_in,
        max([part.if_fixed for part in parts]),
        last.chain,
        {failure: until for part in parts for failure, until in part.failures.items()},
        all(part.has_history for part in parts),
        all(part.is_traced for part in parts),
    )


def any_of(parts: Sequence[Estimate]) -> Estimate:
    if len(parts) < 2:
        return parts[0] if parts else UNKNOWN
    first = min(parts, key=lambda part: (part.done_in, not part.is_traced, part.if_fixed))
    failures = {key: min(until, first.done_in) for part in parts for key, until in part.failures.items()}
    return first._replace(if_fixed=min(part.if_fixed for part in parts), failures=failures)
