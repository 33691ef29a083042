"""What `windsock doctor` asks of Airflow."""

import sqlalchemy as sa

from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.version import is_airflow_3

_import_error = sa.table("import_error", sa.column("filename"), sa.column("stacktrace", sa.Text))


def plugin_names() -> list[str]:
    """Loads the plugins, as each of Airflow's processes does."""
    from airflow.plugins_manager import get_plugin_info

    return [plugin["name"] for plugin in get_plugin_info()]


def base_url_option() -> str:
    return "[api] base_url" if is_airflow_3() else "[webserver] base_url"


def files_refused_for_listeners(reading: Reading) -> list[str]:
    refused = _import_error.c.stacktrace.contains("Listeners are not supported with end_from_trigger")
    return sorted(reading.values(sa.select(_import_error.c.filename).where(refused).distinct()))
