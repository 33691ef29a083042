"""Which format and encoding a scrape asks for.

prometheus_client ignores weights, by which Prometheus gives the order of its `scrape_protocols`.
"""

import re
from collections.abc import Iterator

from airflow_windsock.metrics.exposition import OPENMETRICS, TEXT

_TYPES = {"application/openmetrics-text": OPENMETRICS, "text/plain": TEXT, "text/*": TEXT, "*/*": TEXT}
_WEIGHT = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")


def content_type(accept: str) -> str:
    return next((_TYPES[name] for name in _wishes(accept) if name in _TYPES), TEXT)


def wants_gzip(accept_encoding: str) -> bool:
    return next((name for name in _wishes(accept_encoding) if name in ("gzip", "identity")), None) == "gzip"


def _wishes(header: str) -> Iterator[str]:
    """What the header accepts, without parameters, and the most wanted first."""
    for item in sorted(header.lower().split(","), key=_weight, reverse=True):
        if _weight(item):
            yield item.partition(";")[0].strip()


def _weight(item: str) -> float:
    return float(found[1]) if (found := _WEIGHT.search(item)) else 1
