"""Run the failure test on every Airflow that Windsock supports, and print the results as a Markdown table."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
DATABASES = {"postgres": "PostgreSQL", "sqlite": "SQLite", "mysql": "MySQL"}

# Without the slowest case, whose 64 failing items try the rules and not Airflow's version.
FAILURE_TEST = "tests/e2e/test_failures.py::TestWithListeners -k 'not threshold_of_failed_items'"


class MatrixRow(NamedTuple):
    airflow: str
    python: str
    database: str


ROWS = [
    MatrixRow("2.10", "3.10", "postgres"),
    MatrixRow("2.11", "3.11", "sqlite"),
    MatrixRow("2.11", "3.12", "mysql"),
    MatrixRow("3.0", "3.10", "postgres"),
    MatrixRow("3.1", "3.12", "postgres"),
    MatrixRow("3.2", "3.13", "postgres"),
    MatrixRow("3.3", "3.11", "sqlite"),
    MatrixRow("3.3", "3.13", "mysql"),
    MatrixRow("3.4", "3.11", "sqlite"),
    MatrixRow("3.4", "3.12", "mysql"),
    MatrixRow("3.4", "3.13", "postgres"),
]


def find_python(version):
    """An interpreter of this version, from the PATH or from pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]
    # pyenv has a shim on the PATH for every version, which works only for the selected ones.
    working = (c for c in candidates if c and subprocess.run([c, "-V"], capture_output=True).returncode == 0)
    return next(working, None)


def run(row):
    """The exact version of Airflow that was tested, and the result."""
    python = find_python(row.python)
    if not python:
        return row.airflow, f"not run: no Python {row.python}"
    venv = f".venv-{'-'.join(row)}"
    drivers = "mysqlclient aiomysql" if row.database == "mysql" else ""
    make = ["make", f"PYTHON={python}", f"AIRFLOW={row.airflow}", f"VENV={venv}", f"WITH={drivers}"]
    if subprocess.run([*make, "dev"], cwd=ROOT, stdout=sys.stderr).returncode:
        return row.airflow, "does not install"
    package = "apache-airflow" if row.airflow.startswith("2.") else "apache-airflow-core"
    ask = f"from importlib.metadata import version; print(version('{package}'))"
    exact = subprocess.check_output([ROOT / venv / "bin/python", "-c", ask], text=True).strip()
    test = [*make, "test", f"ARGS={FAILURE_TEST} --database={row.database}"]
    # With CI=true a missing database fails the row, where it would skip every test and pass.
    failed = subprocess.run(test, cwd=ROOT, stdout=sys.stderr, env=os.environ | {"CI": "true"}).returncode
    return exact, "FAILED" if failed else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows of these Airflow versions or databases")
    words = set(parser.parse_args().words)
    if unknown := words - {row.airflow for row in ROWS} - DATABASES.keys():
        parser.error(f"no row has {', '.join(sorted(unknown))}")
    results = {row: run(row) for row in ROWS if not words or words & {row.airflow, row.database}}
    print("| Airflow | Python | metadata database | failure test |\n| --- | --- | --- | --- |")
    for row, (airflow, result) in results.items():
        print(f"| {airflow} | {row.python} | {DATABASES[row.database]} | {result} |")
    return 0 if all(result == "passed" for _, result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
