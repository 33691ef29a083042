"""This module words the replies about a retry. They name no DAG, as a thread may be about only some."""

from collections import Counter
from collections.abc import Mapping, Sequence

from airflow_windsock.base.plurals import counted
from airflow_windsock.model.events import State

_OUTCOMES: Mapping[State | None, str] = {
    "success": "succeeded",
    "failed": "failed again",
    "upstream_failed": "blocked by an upstream failure",
    "skipped": "skipped",
}


def cleared(instances: int, runs: int) -> str:
    return f"Airflow cleared {counted(instances, 'task instance')} in {counted(runs, 'run')}."


def began(author: str, what_was_cleared: str) -> str:
    return f"{author} retried it. {what_was_cleared}"


def ended(author: str, outcomes: Sequence[State | None]) -> str:
    counts = Counter(outcomes)
    if counts.keys() in ({"success"}, {"failed"}):
        return f"The retry by {author} {_OUTCOMES[outcomes[0]]}."
    each = ", ".join(f"{counts[state]:,} {words}" for state, words in _OUTCOMES.items() if counts[state])
    return f"The retry by {author} has ended: {each}."
