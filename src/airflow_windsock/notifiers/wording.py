"""This module re-exports `airflow_windsock.wording` under the path that channel plugins import."""

from airflow_windsock.wording import *  # noqa: F403
from airflow_windsock.wording import __all__ as __all__
