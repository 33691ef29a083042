"""Windsock installed as its users install it: with pip, outside the checkout, beside their Airflow."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest

from tests.support.airflow import BIN, VERSION
from tests.support.demo import press_ctrl_c, running_demo
from tests.support.processes import program, run
from tests.support.scrape import Scrape

ROOT = Path(__file__).parents[2]


class Environment:
    """A virtual environment that holds Airflow, and at first nothing else."""

    def __init__(self, folder):
        self.folder = folder
        name = "airflow-{}.{}".format(*VERSION)
        self._overrides = [f"--overrides={file}" for file in ROOT.glob(f"constraints/{name}-overrides.txt")]
        run([sys.executable, "-m", "venv", folder])
        self._install_with_uv(
            f"--constraints={ROOT}/constraints/{name}.txt", f"apache-airflow=={version('apache-airflow')}"
        )
        self.airflows_packages = self.packages()

    def install(self, source):
        if self._overrides:  # which pip would undo, whatever it installs that needs Airflow
            self._install_with_uv(source)
        else:
            self.pip("install", source)

    def _install_with_uv(self, *arguments):
        python = self.folder / "bin/python"
        run([program("uv", BIN), "pip", "install", "--python", python, *self._overrides, *arguments])

    def pip(self, *arguments):
        return run([self.folder / "bin/pip", *arguments], cwd=self.folder)

    def packages(self):
        return set(self.pip("list", "--format=freeze").splitlines())

    def windsocks_files(self):
        [package] = self.folder.glob("lib/*/site-packages/airflow_windsock")
        return contents(package)


def contents(package):
    files = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("venv"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository whose one commit is the working tree, so that uncommitted changes are tested."""
    folder = tmp_path_factory.mktemp("repository")
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run([*git, "init", folder])
    for command in (["add", "--all"], ["commit", "--no-gpg-sign", "--message=test"]):
        run([*git, f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}", *command], cwd=ROOT)
    run([*git, "checkout", "."], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([program("uv", BIN), "build", "--out-dir", folder, repository])  # the wheel is built from the sdist
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.mark.parametrize("source", ["git", "wheel"])
def test_it_installs_whole_and_moves_none_of_airflows_packages(environment, repository, wheel, source):
    environment.pip("uninstall", "--yes", "airflow-windsock")
    environment.install(wheel if source == "wheel" else f"git+{repository.as_uri()}")
    assert environment.airflows_packages <= environment.packages()
    assert environment.windsocks_files() == contents(repository / "src" / "airflow_windsock")


def test_the_installed_demo_shows_alerts_and_recoveries_and_ends_cleanly(environment, wheel, tmp_path):
    environment.install(wheel)
    with running_demo(environment.folder / "bin/windsock", tmp_path) as demo:
        failures = ("orders_etl.load failed", "churn_model.train failed", "payments_load.reconcile failed")
        for title in (*failures, "orders_etl.load recovered"):
            demo.wait_until(lambda title=title: title in demo.output(), repr(title), timeout=240)
        assert "KeyError: 'customer_id'" in demo.output()

        pages, metrics = (re.search(rf"{name}: +(\S+)", demo.output())[1] for name in ("Airflow", "Metrics"))
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=30) as browser:
            assert browser.get(pages).status_code == 200
            overview = browser.get(re.search(r"Pages: +(\S+)", demo.output())[1])
            assert "ValueError: the ledger is" in overview.text
            scrape = Scrape(browser.get(metrics).raise_for_status().text)
        assert scrape.total("windsock_task_outcomes_total", dag_id="orders_etl", state="failed") == 1

        assert press_ctrl_c(demo) == 0
        assert demo.members() == []
    assert list(tmp_path.glob("scratch/windsock-demo-*")) == []
