"""Writes metrics in Prometheus's text format or in OpenMetrics.

prometheus_client chooses the format and writes each family. It would take a second over the series of a large
Airflow's DAGs, so those are written here, as chunks that a server keeps. Both formats write a sample alike.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from prometheus_client import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.utils import floatToGoString

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"

_EOF = b"# EOF\n"  # ends an OpenMetrics page


class PageSection(NamedTuple):
    """The part of a page that holds one family. It is a collector to prometheus_client."""

    metric: Metric
    chunks: Sequence[bytes] = ()  # series that are already written

    def collect(self) -> list[Metric]:
        return [self.metric]


@dataclass(frozen=True, eq=False)
class Family:
    """A metric's name, type and help text."""

    name: str  # a counter's ends in _total
    type: Literal["counter", "gauge", "histogram"]
    help: str

    def section(self, names: Sequence[str], values: Mapping[Any, float]) -> PageSection:
        """Returns a series for each of the `values`, whose keys are the values of the labels in `names`."""
        section = self.prewritten([])
        for key in sorted(values):
            section.metric.add_sample(self.name, dict(zip(names, key, strict=True)), values[key])
        return section

    def single(self, value: float | None) -> PageSection:
        return self.section([], {} if value is None else {(): value})

    def prewritten(self, chunks: Sequence[bytes]) -> PageSection:
        return PageSection(Metric(self.name.removesuffix("_total"), self.help, self.type), chunks)

    def line(self, labels: str, value: float) -> str:
        return f"{self.name}{{{labels}}} {floatToGoString(value)}\n"  # type: ignore[no-untyped-call]


def chunk(lines: Iterable[str]) -> bytes:
    return "".join(lines).encode(errors="replace")


def escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def labelled(labels: Mapping[str, str]) -> str:
    """Returns the text between a series' braces. The names must be valid."""
    return ",".join([f'{name}="{escaped(labels[name])}"' for name in sorted(labels)])


def content_type_for(accept: str) -> str:
    """Returns the format for an `Accept` header, in the one version of it that the chunks are written in."""
    return OPENMETRICS if "openmetrics" in choose_encoder(accept)[1] else TEXT


def write(sections: Iterable[PageSection], content_type: str = TEXT) -> bytes:
    encode: Any = choose_encoder(content_type)[0]
    parts = [part for each in sections for part in (encode(each).removesuffix(_EOF), *each.chunks)]
    return b"".join([*parts, _EOF] if content_type == OPENMETRICS else parts)
