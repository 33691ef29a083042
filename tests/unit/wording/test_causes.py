"""The words for what an alert waits for, and for what a failure puts at risk."""

from dataclasses import replace

import pytest

from airflow_windsock.model.chains import ChainStep, DeadlineAtRisk, RootCause
from airflow_windsock.model.events import Context
from airflow_windsock.wording.causes import at_risk, waiting_for
from tests.support.timeline import at, failed, minutes

OWN = ChainStep("report", "", None, "waiting")


def said(*chain):
    context = Context(waits_for=chain, root_cause=RootCause(as_of=at(120)))
    return waiting_for(replace(failed(0), dag_id="report", task_id=None, context=context))


@pytest.mark.parametrize(
    ("root", "words"),
    [
        (ChainStep("ingest", "", None, "import_error"), "ingest. That does not import."),
        (ChainStep("ingest", "r", "pull", "retrying"), "ingest.pull. That is waiting for a retry."),
        (
            ChainStep("ingest", "r", "pull", "was_slow", at(0), minutes(20), minutes(120)),
            "ingest.pull. That took 2 hours, usually 20 minutes.",
        ),
        (
            ChainStep("ingest", "", None, "not_due", at(180)),
            "ingest. That is not due until 2026-03-02 12:00 UTC.",
        ),
        (
            ChainStep("ingest", "", None, "unknown", asset="rates"),
            "ingest, which waits for asset rates, which no task in Airflow updates.",
        ),
    ],
)
def test_each_root_has_its_words(root, words):
    assert said(OWN, root) == words


def test_a_long_chain_names_the_nearest_dags_and_the_root():
    between = (ChainStep(name, "", None, "waiting") for name in "abcde")
    assert said(OWN, *between, ChainStep("f", "", None, "paused")) == (
        "a, which waits for b, which waits for c, and through other DAGs for f. That is paused."
    )


def test_a_run_that_waits_for_nothing_gets_no_line():
    assert said(ChainStep("report", "", "send", "not_started")) is None


def test_deadlines_past_the_first_three_are_counted():
    deadlines = [DeadlineAtRisk(name, at(0), "09:00") for name in "abcde"]
    assert at_risk(deadlines) == "a, due 09:00; b, due 09:00; c, due 09:00; and 2 more"
