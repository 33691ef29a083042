"""A layout is one way in which Airflow has stored the tries of tasks. All layouts have one interface.

To support another, write a `Layout` in a module of its own and list it here.
"""

from sqlalchemy.engine import Connection

from airflow_windsock.host.db.layouts.base import Columns, Layout
from airflow_windsock.host.db.layouts.history_table import HistoryTable
from airflow_windsock.host.db.layouts.working_set import WorkingSet
from airflow_windsock.host.db.tables import UnsupportedAirflowError

__all__ = ["Layout", "detect"]

_LAYOUTS: tuple[type[Layout], ...] = (WorkingSet, HistoryTable)  # newest first


def detect(connection: Connection) -> Layout:
    """Return the layout that this database has, whichever Airflow is installed."""
    columns = Columns(connection)
    lacking = {layout: columns.lacking(layout.needs) for layout in _LAYOUTS}
    nearest = min(_LAYOUTS, key=lambda layout: len(lacking[layout]))
    if lacking[nearest]:
        raise UnsupportedAirflowError(
            f"Airflow's database has no {lacking[nearest][0]}, so its tables are not those of Airflow"
            f" {_LAYOUTS[-1].versions[0]} to {_LAYOUTS[0].versions[-1]}, which this Windsock reads:"
            ' upgrade Windsock, or finish "airflow db migrate"'
        )
    return nearest(connection.dialect.name, columns)
