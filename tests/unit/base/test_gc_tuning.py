import sys

from tests.support.processes import run

# Each pass leaves a large cycle, which has lived through several collections. Prints the most at one time.
PASSES = """
import weakref
from airflow_windsock.base import gc_tuning

class Facts:
    def __init__(self):
        self.cycle, self.rows = self, [[] for _ in range(12 * gc_tuning.YOUNG_OBJECTS)]

gc_tuning.collect_seldom()
alive, most = weakref.WeakSet(), 0
for _ in range(6):
    alive.add(Facts())
    most = max(most, len(alive))
print(most)
"""


def test_the_garbage_of_long_passes_does_not_pile_up():
    assert int(run([sys.executable, "-c", PASSES])) <= 2
