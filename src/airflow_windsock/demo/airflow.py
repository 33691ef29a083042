"""Runs a real Airflow in a temporary folder."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from airflow_windsock.host import standalone

_FILES = Path(__file__).parent
# Some of the processes leave their parent and their process group, but all inherit this variable.
_MARK = "WINDSOCK_DEMO"
# What the console channel prints, from its first words to its footer.
_MESSAGE = re.compile(r"\[windsock to [^]]*\] (.*?^Windsock rule .*?)\n", re.DOTALL | re.MULTILINE)


class ComponentError(Exception):
    """One of Airflow's processes failed. The message holds the end of its output."""


class DemoAirflow:
    """A context manager for the demo's Airflow processes, which kills them all on exit."""

    def __init__(self, home: Path, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.config = home / "windsock.yaml"
        self._home = home
        self._port = port
        self._log = home / "output.log"
        self._read_to = 0
        self._components: dict[str, subprocess.Popen[bytes]] = {}

        shutil.copy(_FILES / "windsock.yaml", self.config)
        self._log.touch()
        # Inherited settings could point the demo at someone's real database.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "WINDSOCK"))}
        self._environment = {
            **inherited,
            **standalone.configure(home, port),
            _MARK: str(home),
            "SPT_NOENV": "1",  # or Airflow's process titles would overwrite the mark
            "PYTHONUNBUFFERED": "1",
            # Airflow 2 starts its tasks by the name of its command.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        }

    def __enter__(self) -> "DemoAirflow":
        return self

    def __exit__(self, *_: object) -> None:
        # Nothing in the scratch folder is worth a graceful shutdown, for which Airflow can take a minute.
        while processes := self._processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        for component in self._components.values():
            component.wait()

    def create_database(self) -> None:
        if self._launch(["db", "migrate"]).wait() != 0:
            raise self._error("db migrate")

    def start_web_server(self) -> None:
        self._start(standalone.web_server(self._port))

    def start_scheduling(self) -> None:
        shutil.copytree(_FILES / "dags", self._home / "dags", dirs_exist_ok=True)
        for arguments in standalone.schedulers():
            self._start(arguments)

    def is_serving(self) -> bool:
        try:
            httpx.get(self.url, trust_env=False)
        except httpx.TransportError:
            return False
        return True

    def new_messages(self) -> list[str]:
        """Return the messages that the engine has printed in Airflow's output since the last call."""
        with self._log.open("rb") as log:
            log.seek(self._read_to)
            output = log.read()
        self._read_to += len(output)
        return _MESSAGE.findall(output.decode(errors="replace"))

    def check(self) -> None:
        for name, process in self._components.items():
            if process.poll() is not None:
                raise self._error(name)

    def _start(self, arguments: list[str]) -> None:
        self._components[arguments[0]] = self._launch(arguments)

    def _launch(self, arguments: list[str]) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self._environment,
                cwd=self._home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches the demo alone
            )

    def _processes(self) -> list[psutil.Process]:
        everyone = psutil.process_iter(["environ"])
        return [each for each in everyone if (each.info["environ"] or {}).get(_MARK) == str(self._home)]

    def _error(self, command: str) -> ComponentError:
        end = self._log.read_text(errors="replace").splitlines()[-30:]
        return ComponentError("\n".join([*end, f"`airflow {command}` stopped; its last output is above."]))
