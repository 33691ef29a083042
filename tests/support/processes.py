"""Finding, starting and ending the programs that tests run."""

import contextlib
import os
import shutil
import socket
import subprocess
import uuid

import psutil
import pytest

from tests.support.waiting import wait_for


def program(name, *also_in):
    """The path of an installed program. Without it, the test is skipped."""
    folders = [os.environ.get("PATH", os.defpath), *map(str, also_in)]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run(command, **options):
    """Run a command to its end and return its output; if it fails, the test fails with that output."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command} exited {result.returncode}:\n{result.stdout}\n{result.stderr}"
    return result.stdout


class ProcessTree:
    """A process that a test started, with all that descends from it.

    Airflow's children leave their process group and may outlive their parents, so the family is
    recognised by a random mark in the environment, which they all inherit.
    """

    def __init__(self, command, log, env=None, **options):
        self.log = log
        self._mark = uuid.uuid4().hex
        # Without SPT_NOENV, setproctitle overwrites the environment as other processes see it.
        env = {**(env or os.environ), "TEST_FAMILY": self._mark, "SPT_NOENV": "1"}
        with log.open("ab") as output:
            self.head = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )

    def output(self):
        return self.log.read_text(errors="replace")

    def members(self):
        """The family's living processes."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TEST_FAMILY") == self._mark
        ]

    def wait_until(self, condition, what, timeout=120):
        """Like `wait_for`, but fail at once if the head of the family exits."""

        def holds():
            assert self.head.poll() is None, f"exited before {what}:\n{self.output()[-6000:]}"
            return condition()

        return wait_for(holds, what, timeout)

    def kill(self):
        """End every member at once, as the loss of their machine would."""

        def none_left():
            members = self.members()
            for process in members:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not members

        self.head.kill()
        wait_for(none_left, f"{self.head.args} and its children to die", interval=0.02)
        self.head.wait()
