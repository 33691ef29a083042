import os
import sys
from pathlib import Path

import pytest

from tests.support.processes import run

LOADED = """
import sys
from airflow_windsock.authoring import {}
print("loaded:", *{{"airflow", "httpx", "pydantic", "sqlalchemy"}} & sys.modules.keys())
"""


PARSE = """
import runpy, sys
seen = []
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "sqlite3.connect"):
        seen.append(event)
    elif event == "open" and str(arguments[0]).endswith("windsock.yaml"):
        seen.append(arguments[0])
sys.addaudithook(watch)
dags = [runpy.run_path(file) for file in sys.argv[1:]]
print(len(dags), "DAG files reached for", seen)
"""


def test_parsing_the_example_dags_reaches_for_nothing(tmp_path):
    files = (Path(__file__).parents[3] / "examples" / "dags").glob("*.py")
    output = run([sys.executable, "-c", PARSE, *files], env=os.environ | {"AIRFLOW_HOME": str(tmp_path)})

    assert "3 DAG files reached for []" in output


@pytest.mark.parametrize("names", ["notify", "raise_alert, clear_alert"])
def test_the_plain_functions_load_no_library(names):
    assert run([sys.executable, "-c", LOADED.format(names)]).strip() == "loaded:"
