"""The list of DAGs, for a command that may be run far from any Airflow. It creates nothing."""

import os
from contextlib import closing
from pathlib import Path

from airflow_windsock.config import Config
from airflow_windsock.host import settings
from airflow_windsock.model.dags import Dag


def find_dags(config: Config) -> list[Dag]:
    """From a store that `store.url` names, else from Airflow's database. Raises if that cannot be read."""
    stored = _from_store(config.store.url.get_secret_value()) if config.store.url else []
    return stored or (_from_airflow() if _airflow_is_set_up() else [])


def unsupported_airflow() -> str | None:
    """Why Airflow's tables are not of a version that Windsock knows, where they can be reached from here."""
    if not _airflow_is_set_up():
        return None
    from airflow_windsock.host.db.metadata import Metadata
    from airflow_windsock.host.db.tables import UnsupportedAirflowError

    try:
        if not _is_missing_file(settings.metadata_database().url):
            with closing(Metadata.of_airflow()) as metadata, metadata.read():
                pass
    except UnsupportedAirflowError as error:
        return f"{error}."
    return None


def _from_store(url: str) -> list[Dag]:
    from airflow_windsock.store import dags
    from airflow_windsock.store.database import Store

    with closing(Store(url)) as store:
        if not store.exists():
            return []
        with store.reading() as db:
            return list(dags.load(db).values())


def _from_airflow() -> list[Dag]:
    from airflow_windsock.host.db import catalog
    from airflow_windsock.host.db.metadata import Metadata

    if _is_missing_file(settings.metadata_database().url):
        return []
    with closing(Metadata.of_airflow()) as metadata, metadata.read() as reading:
        active = [listing.dag_id for listing in catalog.listings(reading) if listing.active]
        return [dag for _, dag in sorted(catalog.by_id(reading, active).items())]


def _airflow_is_set_up() -> bool:
    """Importing Airflow takes seconds, and leaves files in its home."""
    if any(name.startswith(("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "AIRFLOW_CONFIG")) for name in os.environ):
        return True
    return (settings.airflow_home() / "airflow.cfg").exists()


def _is_missing_file(url: str) -> bool:
    """Connecting to SQLite would create it."""
    from sqlalchemy.engine import make_url

    address = make_url(url)
    return address.get_backend_name() == "sqlite" and not Path(address.database or "").is_file()
