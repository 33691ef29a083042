"""Describes what has stopped the engine, and how to fix it, for the people who are notified."""

import re
import socket
from collections.abc import Collection
from dataclasses import replace

from sqlalchemy.exc import DBAPIError

from airflow_windsock.alerts.outages import Fault
from airflow_windsock.base import safe_errors
from airflow_windsock.host.db.tables import UnsupportedAirflowError
from airflow_windsock.store.migrations import NewerStoreError

# An unescaped "@" in a password makes its rest a part of the host's name, which a driver's error quotes.
_PASSWORD = re.compile(r"""[^\s"']+(?=@)|(?<=password=)('[^']*'|\S+)""", re.IGNORECASE)
_HOST = socket.gethostname()
_LOG = f'Look for "windsock" in the log of the scheduler, API server or "windsock run" on {_HOST}'

HANGING = Fault(
    f"The engine on {_HOST} hangs.",
    f"It exits after six minutes, to be started again. {_LOG}, which then shows where it hung.",
)
RESTARTING = Fault(
    f"The engine on {_HOST} keeps ending before it gets any work done.",
    f"{_LOG}, and check whether it runs out of memory.",
)
UPGRADING = Fault(
    f"The engine on {_HOST} is still waiting for a migration of Windsock's store.",
    "A large store takes time. Check in the database that the migration runs, and waits for no lock.",
)


def of_store(error: BaseException) -> Fault:
    hint = (
        "Check that its database is up, takes writes and has disk space, and that the login is right."
        ' "windsock status" on that machine shows when it works.'
    )
    if isinstance(error, NewerStoreError):
        hint = "Upgrade Windsock on that machine."
    return Fault(f"The engine on {_HOST} cannot use Windsock's store.", hint, _describe(error))


def of_error(error: BaseException, *, error_text: bool, rules: Collection[str] = ()) -> Fault:
    """Describes an error. Without `error_text`, an unknown one is only named: it may quote a task's."""
    if isinstance(error, UnsupportedAirflowError):
        cause = f"The engine on {_HOST} does not know Airflow's tables."
        return Fault(cause, f"{error}.", rules=tuple(rules))
    described = _describe(error)
    if not isinstance(error, DBAPIError):
        cause, hint = f"The engine's pass keeps failing on {_HOST}.", f"{_LOG}, which has the traceback."
        described = described if error_text else type(error).__name__
    elif "windsock_" in (error.statement or ""):
        return replace(of_store(error), rules=tuple(rules))
    else:
        cause = f"The engine on {_HOST} cannot read Airflow's database."
        hint = (
            "Check that it is up and migrated, and that [database] sql_alchemy_conn is right."
            ' "windsock doctor" on that machine tests it.'
        )
    return Fault(cause, hint, described, tuple(rules))


def _describe(error: BaseException) -> str:
    return _PASSWORD.sub("…", safe_errors.describe(error))
