"""A second virtual environment, with this checkout of Windsock beside another version of Airflow."""

import sys
from pathlib import Path

from tests.support.processes import program, run

ROOT = Path(__file__).parents[2]
MYSQL_DRIVERS = "mysqlclient aiomysql"


def programs_of(airflow, database):
    """The `bin` folder of the environment for this Airflow, such as "3.4". `make` sets it up if need be."""
    venv, drivers = (
        (f".venv-{airflow}-mysql", MYSQL_DRIVERS) if database == "mysql" else (f".venv-{airflow}", "")
    )
    variables = {"AIRFLOW": airflow, "VENV": venv, "PYTHON": sys.executable, "WITH": drivers}
    run([program("make"), "dev", *(f"{name}={value}" for name, value in variables.items())], cwd=ROOT)
    return ROOT / venv / "bin"
