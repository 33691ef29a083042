"""Result rows that compare a cost at the full history with the cost at a tenth of it."""

from benchmarks.fleet import DAYS
from benchmarks.table import TableRow, duration

TENTH = DAYS // 10  # days
MOST_GROWTH = 1.5


def growth(what, tenth, whole, *, has_target=True):
    measured = f"{duration(whole)}; {duration(tenth)} at a tenth of the history: {whole / tenth:.2f} times"
    if not has_target:
        return TableRow(what, measured)
    return TableRow(what, measured, f"{MOST_GROWTH} times", whole <= MOST_GROWTH * tenth)
