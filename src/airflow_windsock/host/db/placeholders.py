"""Filters out times in Airflow's tables that mean "unknown" or "never", such as 1970-01-01 and 9999-12-31."""

from datetime import datetime, timedelta, timezone
from typing import Any

import sqlalchemy as sa

from airflow_windsock.base.clock import wall_clock

_EARLIEST = datetime(2000, 1, 1, tzinfo=timezone.utc)
_LATEST = wall_clock() + timedelta(days=3650)


def unless_placeholder(time: Any) -> Any:
    """Return the column with NULL for a placeholder. It is done in SQL, as drivers fail past year 9999."""
    return sa.case((time.between(_EARLIEST, _LATEST), time)).label(time.name)
