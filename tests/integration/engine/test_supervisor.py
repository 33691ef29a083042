"""The supervisor, with real processes: a component that launches it, and an engine that only waits."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import ProcessTree
from tests.support.waiting import wait_for

COMPONENT = """
import os, signal, sys
from airflow_windsock.engine.supervisor import launch

for web_worker in range(3):
    launch(os.getpid(), [sys.executable, "-c", sys.argv[1]])
signal.pause()
"""
ENGINE = "import os, signal; print('engine', os.getpid(), flush=True); signal.pause()"
DEAF_ENGINE = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); " + ENGINE
# Follows its supervisor as the real one does. Its successor only waits.
FOLLOWING_ENGINE = f"""
import os, sys
from airflow_windsock.engine.supervisor import wait_and_replace

print('engine', os.getpid(), flush=True)
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
successor = [sys.executable, "-c", {ENGINE!r}]
wait_and_replace(int(options["--parent"]), int(options["--component"]), 1, successor)
"""
HANGING = """
import re, sys, threading, time
from airflow_windsock.engine.watchdog import exit_on_hang

def a_pass():
    {}

began = time.monotonic()
exit_on_hang(lambda: time.monotonic() - began, limit=1)
a_pass()
"""


@pytest.fixture
def component(request, tmp_path):
    command = [sys.executable, "-c", COMPONENT, getattr(request, "param", ENGINE)]
    family = ProcessTree(command, tmp_path / "log", {**os.environ, "TMPDIR": str(tmp_path)})
    yield family
    family.kill()


def engines(component):
    return [int(line.split()[1]) for line in component.output().splitlines() if line.startswith("engine ")]


def settle(component):
    """Wait until only the component, one supervisor and its engine are left."""
    component.wait_until(lambda: engines(component) and len(component.members()) == 3, "one engine", 30)


def test_a_component_gets_one_engine_and_no_child(component):
    settle(component)
    assert len(engines(component)) == 1
    [head] = [member for member in component.members() if member.pid == component.head.pid]
    assert head.children() == []


def test_a_killed_engine_is_started_again(component):
    settle(component)
    os.kill(engines(component)[0], signal.SIGKILL)
    wait_for(lambda: len(engines(component)) == 2, "a second engine")


@pytest.mark.parametrize("component", ["raise SystemExit(3)"], indirect=True)
def test_an_engine_that_keeps_failing_is_started_ever_more_slowly(component):
    wait_for(lambda: "ended (status 3), and starts again in 2 s" in component.output(), "a longer delay")


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
    ids=["Ctrl-C", "SIGTERM", "SIGKILL"],
)
def test_nothing_outlives_the_component(component, tmp_path, send, number):
    settle(component)
    send(component.head.pid, number)
    wait_for(lambda: not component.members(), "every process to end")
    assert not list(tmp_path.glob("*.lock"))


@pytest.mark.parametrize("component", [DEAF_ENGINE], indirect=True, ids=["deaf"])
def test_an_engine_that_ignores_sigterm_is_killed(component):
    settle(component)
    component.head.kill()
    wait_for(lambda: not component.members(), "every process to end")


@pytest.mark.parametrize("component", [FOLLOWING_ENGINE], indirect=True, ids=["following"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["SIGKILL", "SIGTERM"])
def test_a_component_has_an_engine_again_after_its_supervisor_alone_is_killed(component, number):
    settle(component)
    [first] = engines(component)

    psutil.Process(first).parent().send_signal(number)

    wait_for(lambda: len(engines(component)) == 2, "a second engine")
    settle(component)
    assert first not in [member.pid for member in component.members()]
    component.head.kill()
    wait_for(lambda: not component.members(), "every process to end")


@pytest.mark.parametrize(
    "hang",
    ["threading.Event().wait()", "time.sleep(0.2); re.match('(a+)+b', 'a' * 99)"],
    ids=["waiting", "holding the interpreter's lock"],
)
def test_an_engine_that_hangs_exits_and_logs_where(hang):
    command = [sys.executable, "-c", HANGING.format(hang)]

    ended = subprocess.run(command, capture_output=True, text=True, timeout=30)

    assert ended.returncode == 1
    assert "Timeout" in ended.stderr
    assert "in a_pass" in ended.stderr
