"""Real dbt with DuckDB, in an environment of its own, since its dependencies conflict with Airflow's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import run

ROOT = Path(__file__).parents[2]
# Without these, dbt reports its use to its makers. Only `dbt --version` asks for the latest version.
OFFLINE = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
}


class Dbt:
    def __init__(self, programs):
        self.program = programs / "dbt"
        self.python = programs / "python"

    def write_project(self, folder, files):
        for name, text in (PROJECT | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def run(self, folder, *command):
        """Runs `program` or `python` in a project, with both streams in `stdout` as BashOperator has them."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=folder, env=os.environ | OFFLINE, text=True, **streams)


@pytest.fixture(scope="session")
def dbt():
    """The environment is kept between runs, in .venv-dbt."""
    uv, venv = Path(sys.executable).with_name("uv"), ROOT / ".venv-dbt"
    run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, venv])
    install = [uv, "pip", "install", "--quiet", "--only-binary", ":all:", "--python", venv / "bin/python"]
    run([*install, "--constraints", ROOT / "constraints/dbt.txt", "dbt-core", "dbt-duckdb"])
    return Dbt(venv / "bin")
