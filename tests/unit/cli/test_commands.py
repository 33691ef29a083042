import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

STARTER = Path(__file__).parents[3] / "config.yaml"


def event(time, state="failed", **keys):
    task = {"kind": "task", "dag_id": "etl", "run_id": time, "task_id": "load"}
    return json.dumps(task | {"state": state, "at": f"2026-03-01T{time}:00Z"} | keys) + "\n"


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_init_writes_the_starter_which_passes_check(windsock, config):
    assert windsock("init").exit_code == 0
    assert config.read_bytes() == STARTER.read_bytes()

    result = windsock("check", "--json")

    assert result.exit_code == 0
    assert json_lines(result) == [{"file": str(config), "valid": True, "problems": [], "warnings": []}]


def test_the_starters_examples_are_valid_once_uncommented(windsock, config, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", "https://example.com/hook")
    monkeypatch.setenv("WINDSOCK_METRICS_TOKEN", "abc")
    _, _, body = STARTER.read_text().partition("receivers:")
    examples = [
        line.replace("# ", "", 1) if line.lstrip(" #-")[:1].islower() and line.lstrip()[0] == "#" else line
        for line in body.splitlines()
    ]
    config.write_text("receivers:" + "\n".join(examples))

    result = windsock("check")

    assert "is valid: 10 rules, 1 receiver." in result.output
    assert all(channel in result.output for channel in ("console", "slack", "email"))


def test_init_replaces_a_file_only_by_force(windsock, config):
    config.write_text("mine")

    refused = windsock("init")
    assert (refused.exit_code, config.read_text()) == (1, "mine")
    assert "--force" in refused.output
    assert windsock("init", "--force").exit_code == 0
    assert config.read_bytes() == STARTER.read_bytes()


@pytest.mark.parametrize("command", [["check"], ["test", "team"], ["replay", "-"]])
def test_a_broken_configuration_ends_a_command_with_its_problems(windsock, config, command):
    config.write_text("\nrule:")

    result = windsock(*command)

    assert result.exit_code == 1
    assert result.output == f'{config}:2: the file has the unknown key "rule". Did you mean "rules"?\n'


def test_check_gives_scripts_the_problems(windsock, config):
    config.write_text("\nretention: 5")

    result = windsock("check", "--json")

    [report] = json_lines(result)
    assert (result.exit_code, report["valid"], report["problems"][0]["line"]) == (1, False, 2)


@pytest.mark.parametrize(("text", "code"), [("", 1), ("# Windsock's conf", 1), ("rules: []", 0)])
def test_check_refuses_a_blank_file_as_the_engine_does(windsock, config, text, code):
    config.write_text(text)

    assert windsock("check").exit_code == code


def test_a_home_that_does_not_exist_is_named(windsock):
    result = windsock("check", "--config", "~no-such-user/windsock.yaml")

    assert (result.exit_code, "has no home" in result.output) == (2, True)


def test_the_version_is_the_installed_one(windsock):
    assert windsock("--version").output == f"windsock {version('airflow-windsock')}\n"


def test_a_warning_does_not_fail_check(windsock, config):
    config.write_text("rules: [{name: a, when: task_failed}]")

    result = windsock("check")

    assert result.exit_code == 0
    assert 'warning: rule "a" notifies nobody' in result.output


def test_replay_prints_each_change_once_whatever_the_order_of_lines(windsock):
    lines = event("11:00", "success") + event("10:00") + event("10:00")

    result = windsock("replay", "-", "--config", STARTER, "--json", stdin=lines)

    alert = {"rule": "task-failures", "labels": {"dag_id": "etl"}, "count": 1}
    assert json_lines(result) == [
        {"change": "opened", "at": "2026-03-01T10:00:00Z", **alert},
        {"change": "closed", "at": "2026-03-01T11:00:00Z", "reason": "recovered", **alert},
    ]


def test_replay_runs_the_clock_until_the_time_given(windsock):
    until = "2026-06-01T00:00+02:00"

    result = windsock("replay", "-", "--config", STARTER, "--json", "--until", until, stdin=event("10:00"))

    assert [line.get("reason") for line in json_lines(result)] == [None, "expired"]


def test_replay_refuses_a_time_without_a_zone(windsock):
    result = windsock("replay", "-", "--config", STARTER, "--until", "2026-06-01T00:00")

    assert result.exit_code == 2
    assert "no time zone" in result.output


def test_replay_prints_no_changes_from_a_file_with_a_bad_line(windsock):
    result = windsock("replay", "-", "--config", STARTER, stdin=event("10:00") + "oops")

    assert result.exit_code == 1
    assert result.output.startswith("<stdin>:2: ")
    assert "task-failures" not in result.output


def test_the_starter_notifies_of_each_failure_once(windsock):
    lines = (
        event("10:00")
        + event("10:01", kind="dag", error_type="TaskFailed")
        + event("10:02", kind="dag", dag_id="timed_out")
    )

    result = windsock("replay", "-", "--config", STARTER, "--json", stdin=lines)

    assert [line["labels"]["dag_id"] for line in json_lines(result)] == ["etl", "timed_out"]


def test_users_text_is_neither_markup_nor_a_terminal_escape(windsock):
    result = windsock("replay", "-", "--config", STARTER, stdin=event("10:00", dag_id="[/red]:bell:\x1b[2J"))

    assert r"dag_id=[/red]:bell:\x1b[2J" in result.output


def test_test_names_the_nearest_receiver(windsock):
    result = windsock("test", "teem", "--config", STARTER)

    assert (result.exit_code, result.output) == (1, '"teem" is not a receiver. Did you mean "team"?\n')


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (STARTER.read_text(), True),
        ("rules: [{name: 7, when: task_failed, per: owner, threshold: '${N}', match: {dag_id: 7}}]", True),
        ("rules:\nmetrics:", True),
        ("rules: [{name: a, when: task_faild}]", False),
        ("rules: [{name: a, when: task_failed, within: 5}]", False),
        ("rules: [{name: a, when: task_failed, match: {tags: a}}]", False),
        ("receivers: {team: {slak: {}}}", False),
    ],
)
def test_the_schema_agrees_with_check(windsock, text, valid):
    schema = json.loads(windsock("schema").stdout)

    assert jsonschema.Draft202012Validator(schema).is_valid(yaml.safe_load(text)) is valid


def test_check_and_replay_do_not_import_airflow():
    script = f"""
import sys
from airflow_windsock.cli import app
for command in (["check"], ["replay", "-"]):
    assert not app([*command, "--config", {str(STARTER)!r}], standalone_mode=False)
assert "airflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], input=event("10:00"), text=True, check=True)
