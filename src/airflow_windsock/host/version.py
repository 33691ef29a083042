"""Which Airflow is installed, learned without importing it."""

from functools import cache
from importlib.metadata import version


@cache
def airflow_version() -> tuple[int, int]:
    """Major and minor, such as (3, 3)."""
    major, minor, *_ = version("apache-airflow").split(".")
    return int(major), int(minor)


def is_airflow_3() -> bool:
    return airflow_version() >= (3, 0)
