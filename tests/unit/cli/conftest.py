import pytest
from typer.testing import CliRunner

from airflow_windsock.cli import app


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    """Where the commands look for their configuration."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.delenv("WINDSOCK_CONFIG", raising=False)
    return tmp_path / "windsock.yaml"


@pytest.fixture
def windsock():
    def windsock(*arguments, stdin=None):
        return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    return windsock
