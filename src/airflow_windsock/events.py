"""Re-exports `airflow_windsock.model.events` under the path that channel plugins import."""

from airflow_windsock.model.events import *  # noqa: F403
