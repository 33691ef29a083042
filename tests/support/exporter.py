"""The real airflow-exporter, which needs Airflow 3.

It is kept out of the environment, where Airflow would load its plugin in every test. To have an API server
serve it, put the folder on that server's PYTHONPATH.
"""

import sys

from tests.support.processes import run

REQUIREMENT = "airflow-exporter==2.1.0"

_SCRAPE = """
import pathlib, sys
from airflow_exporter.prometheus_exporter import generate_latest
pathlib.Path(sys.argv[1]).write_bytes(generate_latest())
"""


def install(folder):
    """Put the exporter in this folder, and return it."""
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    run([*uv, "--no-deps", "--target", folder, REQUIREMENT])
    return folder


def page(folder, environment):
    """What its route would serve for the Airflow of this environment. No server is needed."""
    output = folder / "page.txt"
    run([sys.executable, "-c", _SCRAPE, output], env=environment | {"PYTHONPATH": str(folder)})
    return output.read_text(encoding="utf-8")
