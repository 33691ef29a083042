import sys

import pytest

from tests.support.processes import run

LOADED = """
import sys
from airflow_windsock.authoring import {}
print("loaded:", *{{"airflow", "httpx", "pydantic", "sqlalchemy"}} & sys.modules.keys())
"""


@pytest.mark.parametrize("names", ["notify", "raise_alert, clear_alert"])
def test_the_plain_functions_load_no_library(names):
    assert run([sys.executable, "-c", LOADED.format(names)]).strip() == "loaded:"
