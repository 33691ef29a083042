"""Finds which Airflow version is installed, without importing Airflow."""

import sys
from functools import cache
from importlib.metadata import version


@cache
def airflow_version() -> tuple[int, int]:
    """Return the major and minor version, such as (3, 3)."""
    # Parsing Airflow's package metadata would cost each task some milliseconds.
    loaded = getattr(sys.modules.get("airflow"), "__version__", None)
    major, minor, *_ = (loaded or version("apache-airflow")).split(".")
    return int(major), int(minor)


def is_airflow_3() -> bool:
    return airflow_version() >= (3, 0)
