"""This module writes shares, durations and their changes, for the reliability page and command."""


def share(value: float) -> str:
    """Returns a percentage, which is 100% or 0% only if it is exactly that."""
    percent = 100 * value if value in (0, 1) else min(max(round(100 * value, 1), 0.1), 99.9)
    return f"{percent:g}%"


def points(difference: float | None) -> str:
    """Returns the difference of two shares, or nothing if it rounds to none."""
    rounded = round(100 * (difference or 0), 1)
    return f"{rounded:+g} pts" if rounded else ""


def growth(change: float | None) -> str:
    """Returns a duration's change, or nothing if the error of the two estimates could explain it."""
    return f"{change:+,.0%}" if change and abs(change) > 0.05 else ""


def rough_seconds(seconds: float) -> int:
    """Rounds a duration, so that an estimate does not look exact."""
    step = 1 if seconds < 120 else 5 if seconds < 600 else 60
    return step * round(seconds / step)
