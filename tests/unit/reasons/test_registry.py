import re
from pathlib import Path

import pytest

from airflow_windsock.reasons import registry
from airflow_windsock.reasons.model import FailedTry, Location, Reason
from airflow_windsock.reasons.registry import find_reason, needs_log

EVICTED = FailedTry("Pod failed because of Evicted")
PLUGIN = """
from airflow_windsock.reasons.model import Reason, hookimpl
asked = []

@hookimpl
def windsock_reason(failure):
    asked.append(failure)
    return {}

@hookimpl
def windsock_needs_log(failure):
    return failure.operator == "FerryOperator"
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package with an entry point, whose hook returns this expression."""

    def install(answer, source=PLUGIN):
        name = tmp_path.name
        (tmp_path / f"{name}.py").write_text(source.replace("{}", answer, 1))
        (metadata := tmp_path / "ferry-1.dist-info").mkdir()
        (metadata / "METADATA").write_text("Name: ferry\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[windsock]\nferry = {name}\nlost = no_such_module\n")
        monkeypatch.syspath_prepend(tmp_path)
        registry._plugins.cache_clear()
        registry._warn_once.cache_clear()
        return __import__(name)

    yield install
    registry._plugins.cache_clear()


def test_a_plain_error_has_no_reason_and_needs_no_log():
    failure = FailedTry("KeyError: 'id'", "KeyError", location=Location("etl.py"), log=("error: unrelated",))
    assert (find_reason(failure), needs_log(failure)) == (None, False)


def test_a_failure_with_no_error_needs_its_log():
    assert needs_log(FailedTry())


def test_a_root_cause_is_explained_by_its_own_family():
    causes = ("CalledProcessError: Command 'sync' returned non-zero exit status 2.",)
    failure = FailedTry("RetryError: RetryError[<Future at 0x1>]", "RetryError", causes, log=("no route",))
    assert needs_log(failure)
    assert find_reason(failure).summary == "command exited with code 2 (sync): no route"


def test_an_installed_plugin_is_asked_first_and_its_answer_is_tidied(install):
    install(r"Reason('ferry\n\x1b[1msank\0', ('x' * 999,) * 99)")
    reason = find_reason(EVICTED)
    assert reason.summary == "ferry sank"
    assert [len(line) for line in reason.details] == [registry.MAX_DETAIL] * registry.MAX_DETAILS
    assert needs_log(FailedTry("OSError", "OSError", operator="FerryOperator"))


@pytest.mark.parametrize("answer", ["{}['hunter2']", "'text'", "Reason(7)", "Reason('a', cause='odd')"])
def test_a_faulty_plugin_costs_only_its_own_answer(install, caplog, answer):
    plugin = install(answer)
    expected = Reason("pod was evicted", cause="lost_worker", key="pod was evicted")
    assert find_reason(EVICTED) == find_reason(EVICTED) == expected
    assert len(plugin.asked) == 2
    assert caplog.text.count('"ferry" is broken') == caplog.text.count('"lost" is broken') == 1
    assert "hunter2" not in caplog.text


def test_only_the_stated_amounts_are_read(install):
    plugin = install("None")
    huge = "a" * 1_000_000
    find_reason(FailedTry(huge, causes=(huge,) * 20, output=huge, log=(huge, huge, "last")))
    seen = plugin.asked[0]
    assert len(seen.error) == len(seen.causes[-1]) == registry.MAX_ERROR + 1
    assert len(seen.output) == sum(map(len, seen.log)) == registry.MAX_OUTPUT
    assert seen.log[-1] == "last"


def test_the_example_in_the_manual(install):
    page = (Path(__file__).parents[3] / "docs/reference/reasons.md").read_text()
    install("", source=re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    error = "SyncError: the sync failed"
    assert needs_log(FailedTry(error, "SyncError"))
    reason = find_reason(FailedTry(error, "SyncError", log=("connector crm: token expired", "cleaning up")))
    assert (reason.summary, reason.details) == ("sync failed: crm", ("token expired",))
