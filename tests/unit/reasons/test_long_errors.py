import pytest

from airflow_windsock.reasons.model import FailedTry
from airflow_windsock.reasons.noise import without_noise
from airflow_windsock.reasons.registry import find_reason

FRAMES = "\n\tat org.apache.spark.Job.run(Job.scala:12)" * 200
SPARK = "Py4JJavaError: An error occurred while calling o7.save.\n: org.apache.spark.SparkException: "


def reason_of(error):
    return find_reason(FailedTry(error, error.partition(":")[0]))


@pytest.mark.parametrize("prepare", [str, without_noise])
def test_javas_root_cause_heads_the_reason(prepare):
    error = f"{SPARK}Job aborted.{FRAMES}\nCaused by: java.io.IOException: disk is full{FRAMES}\n\t... 7 more"
    reason = reason_of(prepare(error))
    assert (reason.summary, reason.details) == (
        "IOException: disk is full",
        ("SparkException: Job aborted.",),
    )
    assert len(without_noise(error)) < 200


def test_a_lost_tasks_own_error_is_found():
    lost = "Job aborted due to stage failure: Lost task 1.3 in stage 4.0 (TID 9) (10.0.0.1 executor 3): "
    assert reason_of(f"{SPARK}{lost}java.io.EOFException: cut{FRAMES}").summary == "EOFException: cut"
    assert (
        reason_of(f"{SPARK}{lost}ExecutorLostFailure{FRAMES}").summary
        == "SparkException: ExecutorLostFailure"
    )


@pytest.mark.parametrize(
    ("error", "summary", "details"),
    [
        (
            "IntegrityError: (psycopg2.errors.UniqueViolation) duplicate key\nDETAIL:  Key (a)=(1) exists."
            "\n\n[SQL: INSERT INTO a]\n[parameters: {'card': 4111}]",
            "UniqueViolation: duplicate key",
            ("DETAIL: Key (a)=(1) exists.",),
        ),
        (
            "UndefinedColumn: no column a\nLINE 1: SELECT a\n               ^",
            "UndefinedColumn: no column a",
            (),
        ),
        (
            "ProgrammingError: 002003 (42S02): 01b2c3d4-0001-a2b3-0000-00012345abcd: "
            "SQL compilation error:\nNo A.",
            "ProgrammingError: 002003 (42S02): SQL compilation error: No A.",
            (),
        ),
        ("BadRequest: 400 No name a\n\nLocation: EU\nJob ID: 7", "BadRequest: 400 No name a", ()),
        (
            "AnalysisException: No table a;\n'Project [*]\n+- 'Relation [a]",
            "AnalysisException: No table a;",
            (),
        ),
    ],
)
def test_a_databases_words_are_kept_without_the_statement(error, summary, details):
    reason = reason_of(error)
    assert (reason.summary, reason.details) == (summary, details)
