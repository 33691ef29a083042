"""Finds which of dbt's models or tests failed and why, in its output or in Cosmos's exception."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from airflow_windsock.reasons.lines import first_line, listing, plain_lines
from airflow_windsock.reasons.model import FailedTry, Location, Reason, hookimpl

_SHOWN = 3  # failed nodes, in the details

_TIME = re.compile(r"\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:  |$)")
_IS_DBT = re.compile(r"Running with dbt=|Done\. PASS=\d|Completed with \d+ error")
_NODE = re.compile(
    r"(?:Failure|(?P<error>[A-Z][a-z]{1,20} Error)) in (?P<kind>[a-z_]{1,20}) (?P<name>\S{1,300})"
    r" \((?P<file>[^()]{1,500})\)$"
)
_STALE = re.compile(r"\d+ of \d+ ERROR STALE freshness of (\S{1,300})")
_TOTALS = re.compile(r"Done\. (PASS=.*)")
_ROWS = re.compile(r"Got \d+ results?, configured to fail")
_ENDS_A_MESSAGE = ("Warning in ", "Done. ", "[WARNING]", "See test failures:")
_NOT_THE_MESSAGE = re.compile(r"compiled (?:code|SQL) at |LINE \d+: |\^+$|(?:Runtime|Database) Error$")
_COSMOS_NODES = "dbt invocation completed with errors: "
_COSMOS_FATAL = "dbt invocation did not complete with unhandled error: "
_COSMOS_NODE = re.compile(r"([\w.]{1,300}): (.*)")


@dataclass
class _Node:
    kind: str
    name: str
    file: str | None = None
    message: list[str] = field(default_factory=list)

    @property
    def why(self) -> str:
        return first_line("\n".join(self.message))

    def __str__(self) -> str:
        return self.name + (f" ({self.file})" if self.file else "") + (f": {self.why}" if self.why else "")


@hookimpl
def windsock_reason(failure: FailedTry) -> Reason | None:
    """Explains the errors that Cosmos raises where it calls dbt in the task's own process."""
    if failure.message.startswith(_COSMOS_FATAL):
        return _fatal(plain_lines(failure.message.removeprefix(_COSMOS_FATAL)))
    if not failure.message.startswith(_COSMOS_NODES):
        return None
    nodes: list[_Node] = []
    for line in plain_lines(failure.message.removeprefix(_COSMOS_NODES)):
        if named := _COSMOS_NODE.match(line):  # the later lines of a message are indented
            name, line = named.groups()
            header = _NODE.match(line)
            kind = header["kind"] if header else "test" if _ROWS.match(line) else "node"
            nodes.append(_Node(kind, name, header["file"] if header else None))
        if nodes and not _NODE.match(line):
            _add_line(nodes[-1], line)
    return _of_nodes(nodes)


def in_output(lines: Sequence[str]) -> Reason | None:
    """Returns the reason if dbt printed these lines and failed."""
    lines = [_TIME.sub("", line, count=1) if _TIME.match(line) else line for line in lines]
    if not any(map(_IS_DBT.match, lines)):
        return None
    starts = [index for index, line in enumerate(lines) if line.startswith("Running with dbt=")]
    lines = lines[starts[-1] :] if starts else lines  # a script may run dbt several times
    if "Encountered an error:" in lines:
        return _fatal(lines[lines.index("Encountered an error:") + 1 :])
    totals = [found[1] for found in map(_TOTALS.match, lines) if found]
    return _of_nodes(_printed_nodes(lines), totals[-1:])


def _printed_nodes(lines: Sequence[str]) -> list[_Node]:
    """Returns the nodes that failed. dbt prints each error twice, and the later one is kept."""
    nodes: dict[str, _Node] = {}
    current = None
    for line in map(str.strip, lines):
        if header := _NODE.match(line):
            current = nodes[header["name"]] = _Node(header["kind"], header["name"], header["file"])
        elif stale := _STALE.match(line):
            nodes[stale[1]] = _Node("source freshness", stale[1])
        elif line.startswith(_ENDS_A_MESSAGE):
            current = None
        elif current:
            _add_line(current, line)
    return list(nodes.values())


def _add_line(node: _Node, line: str) -> None:
    if line.strip() and not _NOT_THE_MESSAGE.match(line.strip()):
        node.message.append(line.strip())


def _of_nodes(nodes: Sequence[_Node], totals: Sequence[str] = ()) -> Reason | None:
    """Returns one reason for the nodes. Tests sort last, so "dbt test failed" means nothing else did."""
    if not nodes:
        return None
    nodes = sorted(nodes, key=lambda node: (node.kind.endswith("test"), node.kind, node.name))
    first = nodes[0]
    names = [node.name for node in nodes if node.kind == first.kind]
    more = [f"and {len(nodes) - _SHOWN} more"] if len(nodes) > _SHOWN else []
    return Reason(
        summary=f"dbt {first.kind.removeprefix('unit_').removeprefix('sql_')} failed: {listing(names)}",
        details=(*map(str, nodes[:_SHOWN]), *more, *totals),
        location=Location(first.file) if first.file else None,
        key="\n".join(f"dbt {node.kind} {node.name} {node.why}" for node in nodes),
    )


def _fatal(lines: Sequence[str]) -> Reason | None:
    """Explains an error that stopped dbt: a heading such as "Compilation Error", then the message."""
    lines = [line.strip() for line in lines if line.strip()]
    if not lines:
        return None
    header = _NODE.match(lines[0])
    location = Location(header["file"]) if header else None
    return Reason(
        f"dbt failed: {': '.join(lines[:2])}", tuple(lines[1:6]), location, key="\n".join(lines[:4])
    )
