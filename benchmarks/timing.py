"""Functions that time a call."""

from statistics import median
from time import perf_counter


def seconds(action):
    began = perf_counter()
    action()
    return perf_counter() - began


def medians(*actions, rounds):
    """The median time of each. They take turns, so that a change in the machine's load meets them all."""
    times = [[seconds(action) for action in actions] for _ in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]
