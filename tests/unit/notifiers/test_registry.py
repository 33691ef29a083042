import subprocess
import sys

import pytest

from airflow_windsock.notifiers.registry import channel_types

PLUGIN = """
from airflow_windsock.notifiers import hookimpl
from airflow_windsock.notifiers.console import ConsoleChannel

class Pigeon(ConsoleChannel):
    name = {name!r}

@hookimpl
def windsock_channels():
    return {result}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(**sources):
        info = tmp_path / "birds-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: birds\nVersion: 1\n")
        lines = [f"{name} = {tmp_path.name}_{name}" for name in sources]
        (info / "entry_points.txt").write_text("\n".join(["[windsock]", *lines]))
        for name, source in sources.items():
            (tmp_path / f"{tmp_path.name}_{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        channel_types.cache_clear()

    yield install
    channel_types.cache_clear()


@pytest.mark.parametrize(
    "broken",
    [
        "import no_such_module",
        PLUGIN.format(name="other", result="1 / 0"),
        PLUGIN.format(name="other", result="[str]"),
        PLUGIN.format(name="slack", result="[Pigeon]"),
    ],
    ids=["import", "hook", "type", "name"],
)
def test_a_broken_plugin_is_logged_and_takes_no_other_down(install, caplog, broken):
    install(broken=broken, sound=PLUGIN.format(name="pigeon", result="[Pigeon]"))
    assert channel_types().keys() >= {"slack", "email", "console", "pigeon"}
    assert channel_types()["slack"].__name__ == "SlackChannel"
    assert 'plugin "broken" is broken' in caplog.text


def test_listing_the_channels_loads_neither_airflow_nor_slack_sdk():
    code = (
        "import sys; from airflow_windsock.notifiers.registry import channel_types; channel_types();"
        "print({'airflow', 'slack_sdk'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
