"""`backtest`, over Airflow's tables as written by hand."""

import json
import re
from dataclasses import replace

import pytest

from airflow_windsock.host import settings
from airflow_windsock.reconciler import past_outcomes
from airflow_windsock.store import events
from airflow_windsock.store.database import Store
from tests.support.reconciler_rig import HOUR, ReconcilerRig

PERIOD = ("--since", "2026-03-01T00:00:00Z", "--until", "2026-03-03T00:00:00Z")
RULES = "receivers: {team: {console: }}\nrules: [{name: failures, when: task_failed, notify: team%s}]"


@pytest.fixture
def airflow_db(tmp_path, monkeypatch):
    """`etl.load` fails in hours 1, 2 and 30, and succeeds in hour 3."""
    airflow_db = ReconcilerRig(f"sqlite:///{tmp_path / 'airflow.db'}")
    monkeypatch.setattr(settings, "metadata_url", lambda: airflow_db.url)
    for hour, state in ((1, "failed"), (2, "failed"), (3, "success"), (30, "failed")):
        airflow_db.run(hour, state, ended=hour * HOUR)
        airflow_db.task("load", state, ended=hour * HOUR, run=hour)
    return airflow_db


@pytest.fixture
def backtest(windsock, airflow_db, tmp_path):
    def backtest(*options, rules=RULES % ""):
        (tmp_path / "new.yaml").write_text(rules)
        result = windsock("backtest", *PERIOD, "--config", tmp_path / "new.yaml", *options)
        assert result.exit_code == 0, result.output
        return result

    return backtest


@pytest.mark.parametrize("batch", [1, 1000])
def test_json_gives_replays_lines_however_history_is_cut(backtest, monkeypatch, batch):
    monkeypatch.setattr(past_outcomes, "BATCH", batch)
    lines = [json.loads(line) for line in backtest("--json", "--messages").stdout.splitlines()]
    assert [(line["change"], line["at"][8:16], line.get("count")) for line in lines] == [
        ("opened", "01T01:00", 1),
        ("message", "01T01:00", None),
        ("message", "01T02:00", None),
        ("closed", "01T03:00", 2),
        ("message", "01T03:10", None),
        ("opened", "02T06:00", 1),
        ("message", "02T06:00", None),
    ]


def test_nothing_is_written_not_even_a_store(backtest, tmp_path):
    before = (tmp_path / "airflow.db").read_bytes()
    backtest()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["airflow.db", "new.yaml"]
    assert (tmp_path / "airflow.db").read_bytes() == before


def test_the_tables_show_the_difference_from_the_live_configuration(backtest, config):
    config.write_text(RULES % "")
    shown = re.sub(" +", " ", backtest(rules=RULES % ", threshold: 2, within: 2h").stdout)
    assert "8 outcomes, 6 failures" in shown
    for row in ("failures 1 (-1) 2 (-2)", "team 2 (-2)", "2026-03-02 0 (-1) 0 (-1)", "etl 1 (-1) 2 (-2)"):
        assert row in shown


def test_what_history_cannot_answer_is_named(backtest):
    rules = RULES % ", per: [fingerprint]}, {name: files, when: import_error, notify: team"
    rules = rules.replace("{name: files", "{name: stuck, when: task_stuck, notify: team}, {name: files")
    warnings = backtest("--json", rules=rules).stderr
    assert 'import_error cannot be backtested, so rule "files" is left out' in warnings
    assert 'for a pool on Airflow 2, so rule "stuck" may behave differently live' in warnings
    assert 'no error for 6 of 6 failures, so rule "failures", which reads fingerprint' in warnings


def test_error_text_comes_from_the_store_where_it_has_any(backtest, airflow_db, tmp_path):
    airflow_db.scan(40 * HOUR)
    store = Store(f"sqlite:///{tmp_path / 'windsock.db'}")
    with store.writing() as db:
        events.record(db, [replace(airflow_db.stored[0], error="KeyError: 'id'")])
    store.close()
    lines = backtest("--json", rules=RULES % ', match: {error: "KeyError*"}').stdout.splitlines()
    assert [json.loads(line)["count"] for line in lines] == [1, 1]


def test_a_period_that_ends_before_it_begins_is_refused(windsock):
    result = windsock("backtest", "--since", "1d", "--until", "2d")
    assert result.exit_code == 2
    assert "earlier than --until" in result.stderr
