import pytest

from airflow_windsock.model.fingerprints import fingerprint, reason_fingerprint
from scripts.fingerprint_accuracy import mistakes, of_error, of_reason, read


def of(text):
    return reason_fingerprint(text, None, "exception")


def test_no_error_of_the_tuning_set_is_merged_or_split():
    errors = read("tuning")
    assert mistakes(errors, of_reason) == ([], [])
    assert all(mistakes(errors, of_error))  # the set holds both kinds of mistake


@pytest.mark.parametrize(
    "error",
    [
        None,
        "KeyError: 'customer_id'",
        'OperationalError: connection to server at "db1.prod" (10.0.0.5), port 5432 failed: refused',
        "killed by SIGKILL; no exception was captured",
    ],
)
def test_a_plain_error_keeps_its_released_fingerprint(error):
    assert of(error) == fingerprint(error, None, "exception")


@pytest.mark.parametrize(
    "piece", ["a", "a/", "'", "value '", "table a", " /", "not found a/", "a_A", "\ud800"]
)
def test_only_the_ends_of_a_long_text_are_read(piece):
    assert of(piece * 100_000) == of(piece * 10_000)


def test_they_never_change_between_releases():
    assert of("AirflowException: 401:") == "f3af86ffb1cf"
    assert of('UndefinedTable: relation "events_v2" does not exist') == "855533bcb56b"
    assert of("FileNotFoundError: /data/prices/2026-03-01.csv") == "f6c129f30cbb"
    assert of("command exited with code 1 (step1.sh): invalid value 'x'") == "61a8a32ebe53"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("HTTPStatusError: Client error '{} ' for url 'https://shop/orders'", (401, 404)),
        ("HttpError: <HttpError {} when requesting https://shop/orders>", (403, 404)),
        ("RetryError: ResponseError('too many {} error responses')", (429, 503)),
        ("command exited with code 8: ERROR {}: (no description).", (404, 503)),
        ("ProgrammingError: {} (42000): SQL compilation error", ("000904", "001003")),
        ("SystemExit: {}", (2, 3)),
    ],
)
def test_a_code_tells_errors_apart(text, codes):
    assert len({of(text.format(code)) for code in codes}) == 2
