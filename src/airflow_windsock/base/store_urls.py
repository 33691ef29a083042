"""Which addresses a store can have. The configuration asks too, so that a wrong one is a broken edit."""

from pathlib import Path

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

DRIVERS = {"postgresql": ("psycopg2", "psycopg"), "mysql": ("mysqldb", "pymysql"), "sqlite": ("pysqlite",)}


class AddressError(Exception):
    """Says what is wrong with a store's URL, and quotes none of it."""


def parse_store_url(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise AddressError("is not a URL. Write it as postgresql://user:password@host/database.") from None
    backend, _, driver = url.drivername.replace("mariadb", "mysql", 1).partition("+")
    if backend not in DRIVERS:
        raise AddressError("must begin with postgresql://, mysql:// or sqlite://.")
    if driver and driver not in DRIVERS[backend]:
        raise AddressError(f"names a driver that Windsock cannot use. Use {' or '.join(DRIVERS[backend])}.")
    if backend == "sqlite" and not Path(url.database or "").is_absolute():
        raise AddressError("needs an absolute path, with four slashes: sqlite:////var/lib/windsock.db.")
    # The rest of such a password would be taken for the host, and shown in every error.
    if backend != "sqlite" and "@" in f"{url.host}{url.database}{list(url.query)}":
        raise AddressError('has more than one "@". In a password, write it as %40.')
    return url.set(drivername=f"{backend}+{driver}" if driver else backend)
