"""The real airflow-exporter, which needs Airflow 3.

It is kept out of the environment, where Airflow would load its plugin in every test.
"""

import sys

from tests.support.processes import run

REQUIREMENT = "airflow-exporter==2.1.0"


def install(folder):
    """Put the exporter in this folder, and return it. Airflow loads it with the folder on its PYTHONPATH."""
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    run([*uv, "--no-deps", "--target", folder, REQUIREMENT])
    return folder
