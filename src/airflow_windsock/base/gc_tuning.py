"""Tunes Python's garbage collector for processes that handle hundreds of thousands of events.

Events form no cycles, yet by default the collector takes a tenth of a replay's time, in walking them and the
modules again and again. A higher threshold alone saves only half of that.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 50_000


def collect_seldom() -> None:
    """Makes collections rare, and exempts all existing objects. Call it after the process's imports."""
    gc.freeze()
    # With the usual ten and ten, a cycle that outlived two collections would stay for five million objects.
    gc.set_threshold(YOUNG_OBJECTS, 1, 1)


@contextmanager
def kept_to_the_end() -> Iterator[None]:
    """Exempts the objects that are created in the block from garbage collection."""
    gc.disable()
    try:
        yield
    finally:
        collect_seldom()
        gc.enable()
