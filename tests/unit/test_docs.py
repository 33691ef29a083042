"""The manual agrees with itself and with the code."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.cli import app
from airflow_windsock.config import Config, parse
from airflow_windsock.config.schema import json_schema
from airflow_windsock.metrics.page import render
from airflow_windsock.model.events import LABELS
from airflow_windsock.notifiers.registry import channel_types
from airflow_windsock.store.database import Store

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
MANUAL = "\n".join(PAGES.values())
CHANNELS = {name: channel.settings_type for name, channel in channel_types().items()}
BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


class AnyVariable(dict):
    def get(self, name, default=None):
        return "https://example.com/hook"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(group, path=()):
    for name, command in group.commands.items():
        yield (*path, name), command
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))


def options(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("--")}


def undocumented(names):
    code = " ".join(re.findall(r"`[^`\n]+`", BLOCK.sub("", MANUAL)))
    return {name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)}


@each_page
def test_every_link_resolves(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", PAGES[page]):
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page.resolve()

        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES if f"/{page.name})" not in PAGES[ROOT / "README.md"]] == ["README.md"]


@each_page
def test_every_example_of_a_configuration_is_valid(page):
    for language, text in BLOCK.findall(PAGES[page]):
        if language == "yaml" and not text.startswith("# prometheus.yml"):
            receivers = "" if "receivers:" in text else "receivers: {finance: {console: }}\n"

            assert parse(receivers + text, page.name, CHANNELS, AnyVariable()) != Config()


def test_every_command_that_is_shown_exists_with_its_options():
    known = dict(commands(get_command(app)))
    for line in re.findall(r"(?:^|`|\$ )windsock ([a-z][^`#\n]*)", MANUAL, re.MULTILINE):
        words = tuple(line.split())
        command = known.get(words[:2]) or known[words[:1]]

        assert {word for word in words if word.startswith("--")} <= options(command), line


def test_every_command_option_key_and_label_is_documented():
    schema, known = json_schema(CHANNELS), dict(commands(get_command(app)))
    keys = {key for section in [schema, *schema["$defs"].values()] for key in section.get("properties", ())}
    flags = {option for command in known.values() for option in options(command)}

    assert undocumented({*map(" ".join, known), *flags, *keys, *LABELS}) == set()


def test_the_documented_metrics_are_those_that_are_served(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    served = re.findall(r"# TYPE (\w+)", render(store, Config(), wall_clock()).decode())
    store.close()

    listed = re.findall(r"^\| `(windsock_\w+)`", PAGES[ROOT / "docs/reference/metrics.md"], re.MULTILINE)
    assert sorted(listed) == sorted(served)
