import os
import sys
from pathlib import Path

from tests.support.processes import run

EXAMPLE = Path(__file__).parents[3] / "examples" / "file-channel"


def test_the_example_package_adds_a_channel_once_installed(tmp_path):
    site, config, file = tmp_path / "site", tmp_path / "windsock.yaml", tmp_path / "alerts.txt"
    run([sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--target", site, EXAMPLE])
    config.write_text(f"receivers: {{team: {{file: {{path: '{file}'}}}}}}")

    windsock = [sys.executable, "-c", "from airflow_windsock.cli import main; main()"]
    run([*windsock, "test", "team", "--config", config], env=os.environ | {"PYTHONPATH": str(site)})

    assert file.read_text().startswith("Test message for team\n")
