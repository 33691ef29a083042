import json
import linecache
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
import sqlalchemy
import tenacity
from urllib3.exceptions import MaxRetryError

from airflow_windsock.reasons.exception_chain import MAX_CAUSES, is_user_code, unwrap
from airflow_windsock.reasons.model import FailedTry
from airflow_windsock.reasons.registry import find_reason
from tests.support.processes import run


def caught(function, *arguments, **options):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        function(*arguments, **options)
    return raised.value


def reason_of(error):
    name = type(error).__name__
    return find_reason(FailedTry(f"{name}: {error}", name, *unwrap(error)))


def read_price():
    return {}["price"]


def raising(error, **how):
    try:
        read_price()
    except KeyError as inner:
        if "cause" in how:
            raise error from (inner if how["cause"] else None)
        raise error  # noqa: B904


@pytest.mark.parametrize("how", [{"cause": True}, {}])
def test_a_cause_or_a_context_is_shown_with_its_place(how):
    reason = reason_of(caught(raising, ValueError("bad feed"), **how))
    assert reason.summary == "ValueError: bad feed (caused by KeyError: 'price')"
    assert reason.location == (__file__, read_price.__code__.co_firstlineno + 1, "read_price")


def test_a_suppressed_context_stays_hidden():
    assert reason_of(caught(raising, ValueError("bad feed"), cause=False)) is None


def test_a_wrapper_that_quotes_its_cause_moves_to_the_details():
    error = ValueError("load: the feed is empty")
    error.__cause__ = OSError("the feed is empty")
    reason = reason_of(error)
    assert reason.summary == "OSError: the feed is empty"
    assert reason.details == ("ValueError: load: the feed is empty",)


def test_tenacity_gives_way_to_the_last_attempt():
    error = caught(tenacity.Retrying(stop=tenacity.stop_after_attempt(2)), read_price)
    assert reason_of(error).summary == "KeyError: 'price'"
    assert unwrap(tenacity.RetryError(error.last_attempt)).causes == ("KeyError: 'price'",)


def test_errors_in_arguments_and_in_a_reason_are_followed():
    error = OSError(MaxRetryError(None, "/orders", ConnectionRefusedError(111, "Connection refused")))
    assert unwrap(error).causes[-1] == "ConnectionRefusedError: [Errno 111] Connection refused"


def test_sqlalchemy_gives_the_databases_words_without_the_statement():
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        error = caught(connection.execute, sqlalchemy.text("select :card from orders"), {"card": "4111"})
    reason = reason_of(error)
    assert (reason.summary, reason.details) == ("OperationalError: no such table: orders", ())
    error.__cause__ = None
    assert unwrap(error).causes == ("OperationalError: no such table: orders",)


if sys.version_info >= (3, 11):

    def test_a_group_gives_way_to_its_first_member():
        inner = ExceptionGroup("inner", [KeyError("price"), OSError()])  # noqa: F821
        assert reason_of(ExceptionGroup("outer", [inner])).summary == "KeyError: 'price'"  # noqa: F821


def test_another_process_gives_the_place_and_is_no_cause(tmp_path, monkeypatch):
    (tmp_path / "remote_job.py").write_text("def load():\n    raise KeyError('price')\n")
    monkeypatch.syspath_prepend(tmp_path)
    load = __import__("remote_job").load
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, context) as executor:
        of_executor = caught(executor.submit(load).result)
    with context.Pool(1) as pool:
        of_pool = caught(pool.apply, load)
    assert unwrap(of_executor) == unwrap(of_pool) == ((), (str(tmp_path / "remote_job.py"), 2, "load"), "")


def test_a_commands_captured_output_is_its_reason():
    command = ["sh", "-c", "echo no such bucket >&2; echo copying; exit 3"]
    error = caught(subprocess.run, command, check=True, capture_output=True)
    assert reason_of(error).summary == "command exited with code 3 (sh): no such bucket"


def test_a_cycle_ends():
    first, second = ValueError("a"), KeyError("b")
    first.__cause__, second.__cause__ = second, first
    assert unwrap(first).causes == ("KeyError: 'b'",)


def test_a_long_chain_keeps_its_root():
    error = KeyError("root")
    for _ in range(30):
        error, error.__cause__ = ValueError(), error
    causes = unwrap(error).causes
    assert (len(causes), causes[-1]) == (MAX_CAUSES, "KeyError: 'root'")


def test_an_exception_that_raises_when_read_costs_only_its_text():
    class OddError(Exception):
        reason = property(lambda self: 1 / 0)

        def __str__(self):
            raise RuntimeError

    assert unwrap(ValueError(OddError())).causes == ("OddError",)


def test_the_place_is_outside_libraries_and_no_source_is_read():
    error = caught(lambda: json.loads("{"))
    linecache.clearcache()
    assert unwrap(error).location.function == "<lambda>"
    assert not linecache.cache


@pytest.mark.parametrize(
    "file", ["<frozen runpy>", "/env/site-packages/a.py", "/usr/lib/python3.12/ssl.py", "pandas/index.pyx"]
)
def test_libraries_are_not_the_users_code(file):
    assert not is_user_code(file)


def test_a_failing_task_imports_nothing_else():
    script = """
import collections.abc, contextlib, re, sys, typing
before = set(sys.modules)
import airflow_windsock.reasons.exception_chain, airflow_windsock.reasons.noise
print(*sorted(set(sys.modules) - before))
"""
    names = [name.removeprefix("airflow_windsock") for name in run([sys.executable, "-c", script]).split()]
    assert names == ["", ".reasons", ".reasons.exception_chain", ".reasons.noise"]


@pytest.mark.parametrize(
    ("outer", "root", "summary"),
    [
        ("ValueError: no region 'eu'", "KeyError: 'eu'", "{} (caused by {})"),
        ("TimeoutError", "CancelledError", "{} (caused by {})"),
        ("QuotaExceeded", "KeyError: 'eu'", "{} (caused by {})"),
        ("AirflowFailException", "KeyError: 'eu'", "{1}"),
        ("AirflowException: 'eu'", "KeyError: 'eu'", "{1}"),
        ("URLError: <urlopen error [Errno 111] Refused>", "OSError: [Errno 111] Refused", "{1}"),
    ],
)
def test_the_outer_error_gives_way_only_if_it_adds_nothing(outer, root, summary):
    failure = FailedTry(outer, outer.partition(":")[0], causes=(root,))
    assert find_reason(failure).summary == summary.format(outer, root)
