"""Prometheus's text format and OpenMetrics, which spell a sample alike, in passages that can be kept.

prometheus_client writes and compresses only whole pages, which for a large Airflow takes a second.
"""

import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from prometheus_client.utils import floatToGoString

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_BLOCK = b"\x03\0"


class Chunk:
    """Some whole lines."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.text = "".join(lines).encode(errors="replace")

    @cached_property
    def deflated(self) -> bytes:
        """It refers to nothing outside itself and ends on a byte, so that passages join into one stream."""
        # Lines resemble those just before them, and a small window is quicker to set up.
        compressor = zlib.compressobj(level=1, wbits=-12, memLevel=5)
        return compressor.compress(self.text) + compressor.flush(zlib.Z_SYNC_FLUSH)


@dataclass(frozen=True, eq=False)
class Family:
    name: str  # a counter's ends in _total
    type: Literal["counter", "gauge", "histogram"]
    help: str

    def line(self, labels: str, value: float) -> str:
        number = floatToGoString(value)  # type: ignore[no-untyped-call]
        return f"{self.name}{{{labels}}} {number}\n" if labels else f"{self.name} {number}\n"

    def section(self, names: Sequence[str], values: Mapping[Any, float]) -> "FamilyChunks":
        """With a series for each of the `values`, whose keys are those of the labels with these names."""
        lines = (
            self.line(labelled(dict(zip(names, key, strict=True))), values[key]) for key in sorted(values)
        )
        return self, [Chunk(lines)]

    def single(self, value: float | None) -> "FamilyChunks":
        return self.section([], {} if value is None else {(): value})

    def header(self, content_type: str) -> Chunk:
        name = self.name.removesuffix("_total") if content_type == OPENMETRICS else self.name
        return Chunk([f"# HELP {name} {self.help}\n# TYPE {name} {self.type}\n"])


FamilyChunks = tuple[Family, Sequence[Chunk]]


def escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def labelled(labels: Mapping[str, str]) -> str:
    """What stands between the braces. The names must be valid."""
    return ",".join([f'{name}="{escaped(labels[name])}"' for name in sorted(labels)])


def write(sections: Iterable[FamilyChunks], content_type: str = TEXT, *, gzip: bool = False) -> bytes:
    chunks: list[Chunk] = []
    for family, samples in sections:
        chunks += [family.header(content_type), *samples]
    if content_type == OPENMETRICS:
        chunks.append(Chunk(["# EOF\n"]))
    return _gzipped(chunks) if gzip else b"".join([chunk.text for chunk in chunks])


def _gzipped(chunks: Iterable[Chunk]) -> bytes:
    blocks, checksum, size = [_GZIP_HEADER], 0, 0
    for chunk in chunks:
        if text := chunk.text:
            blocks.append(chunk.deflated)
            checksum, size = zlib.crc32(text, checksum), size + len(text)
    return b"".join([*blocks, _LAST_BLOCK, struct.pack("<II", checksum, size % 2**32)])
