"""All that each release made public is still there. The files in `surfaces/` are never edited."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.surface.facts import broken, of_schema

HERE = Path(__file__).parent
RELEASED = sorted(HERE.glob("surfaces/*/*.txt"))


def read(path):
    return set(path.read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """Described by another process, as that imports Airflow."""
    folder = tmp_path_factory.mktemp("surface") / "today"
    command = [sys.executable, "-m", "tests.release.surface", folder]
    result = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.mark.parametrize("part", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_surface_has_only_grown(part, today):
    assert read(part)
    assert "\n".join(broken(read(part), read(today / part.name))) == ""


def keys(*required, **properties):
    return {"type": "object", "properties": properties, "required": required}


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "faults"),
    [
        (keys("a", a=TEXT, b=TEXT, more=keys("c", c=TEXT)), []),
        (keys(a=TEXT, b=TEXT), []),
        ({"anyOf": [keys("a", a=TEXT, b=TEXT), keys("c", c=TEXT)]}, []),
        (keys("a", a=TEXT, renamed=TEXT), ["gone: $.b", "gone: $.b is string"]),
        (keys("a", a=TEXT, b={"type": "integer"}), ["gone: $.b is string"]),
        (keys("a", "b", a=TEXT, b=TEXT), ["new: $ requires b"]),
    ],
)
def test_what_counts_as_a_break(schema, faults):
    released = of_schema("$", keys("a", a=TEXT, b=TEXT), {})

    assert broken(released, of_schema("$", schema, {})) == faults
