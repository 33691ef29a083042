"""Input past a limit is refused by the real command, in a process with little memory and little CPU time."""

import resource
import subprocess
import sys

import pytest

MEMORY = 400 * 1024**2
CPU_SECONDS = 20


def windsock(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    command = [sys.executable, "-c", "from airflow_windsock.cli import main; main()", *arguments]
    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)


def assert_refused(result, cause):
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert cause in line


def bomb(level):
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n}: &a{n} {level % ', '.join([f'*a{n - 1}'] * 9)}\n" for n in range(1, 12)
    )


CONFIGURATIONS = {
    "alias bomb": (bomb("[%s]"), "50,000 keys and values"),
    "merge bomb": (bomb("{<<: [%s]}"), "50,000 keys and values"),
    "text bomb": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 10_000}]", "4,000,000 characters"),
    "alias loop": ("a: &a [*a]", "20 levels"),
    "merge loop": ("a: &a {<<: *a}", "20 levels"),
    "nesting": ("[" * 500_000, "20 levels"),
    "values": (f"[{'a,' * 500_000}]", "50,000 keys and values"),
}


@pytest.mark.parametrize("kind", CONFIGURATIONS)
def test_a_configuration_past_a_limit_is_refused(tmp_path, kind):
    text, cause = CONFIGURATIONS[kind]
    (tmp_path / "w.yaml").write_text(text)

    assert_refused(windsock("check", "--config", tmp_path / "w.yaml"), cause)


def test_a_huge_file_is_refused_unread(tmp_path):
    huge, empty = tmp_path / "huge", tmp_path / "empty"
    empty.touch()
    with huge.open("wb") as file:
        file.truncate(10 * MEMORY)

    assert_refused(windsock("check", "--config", huge), "larger than 1 MiB")
    assert_refused(windsock("replay", huge, "--config", empty), ":1: this line is longer than 1 MiB")


def test_a_deeply_nested_event_is_refused(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "events").write_text('{"a":' * 200_000)

    assert_refused(windsock("replay", tmp_path / "events", "--config", tmp_path / "empty"), "200 levels")
