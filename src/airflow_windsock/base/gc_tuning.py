"""Python's collector of cycles, for processes that go through events by the hundred thousand.

Events form no cycles, yet by default the collector takes a quarter of the time, in walking them and Airflow's
modules again and again.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 50_000


def collect_seldom() -> None:
    """For a process that has made its imports. What exists by now is never walked again."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


@contextmanager
def kept_to_the_end() -> Iterator[None]:
    """What is made in the block is never walked."""
    gc.disable()
    try:
        yield
    finally:
        collect_seldom()
        gc.enable()
