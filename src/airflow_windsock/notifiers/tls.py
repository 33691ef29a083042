"""Gives the channels TLS contexts to share, since loading the system's authorities costs 30 ms and 1 MB."""

import ssl
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from threading import Lock

_loading = Lock()  # so that concurrent sends load them once


def verifying_context(ca_file: str | None = None, *, protocol: str | None = None) -> ssl.SSLContext:
    """Returns a context that trusts the authorities in a file, or the system's. Raises `OSError`.

    It offers the server `protocol` by ALPN. A file that has changed is read again.
    """
    system = ssl.get_default_verify_paths()
    file = ca_file or system.cafile
    version = (system, file and Path(file).stat().st_ctime_ns)
    with _loading:
        return _load(ca_file, protocol, version)


@lru_cache(maxsize=32)
def _load(ca_file: str | None, protocol: str | None, _version: Hashable) -> ssl.SSLContext:
    loaded = ssl.create_default_context(cafile=ca_file)
    if protocol:
        loaded.set_alpn_protocols([protocol])
    # Disabled: httpcore calls it for each connection, and it frees memory that another thread may be reading.
    loaded.set_alpn_protocols = lambda _: None  # type: ignore[method-assign,assignment]
    return loaded
