import pytest

from airflow_windsock.model.fingerprints import fingerprint

REFUSED = 'OperationalError: connection to server at "{}" ({}), port 5432 failed: Connection refused'
FRAME = "\n\tat org.apache.spark.sql.Dataset.collect(Dataset.scala:12)"
SPARK = f"Py4JJavaError: o{{0}}.save{FRAME * 90}\nCaused by: CAUSE in {{0}}{FRAME * 9}\n\t... 7 more"


def of(error):
    return fingerprint(error, None, "exception")


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("ValueError: row {} is broken", ["7", "-1", "1,024", "3.5e-07", "[1, 2, 3]"]),
        ("TimeoutError: gave up after {}", ["30s", "1500ms", "0:05:00.123"]),
        (
            "ValueError: no data for {}",
            ["2026-03-01", "2026-03-01T10:00:00Z", "2025-12-31 23:59:59+01:00", "Mon, 02 Mar 2026 1:00 PM"],
        ),
        (
            "FileNotFoundError: [Errno 2] No such file or directory: '{}'",
            ["/tmp/tmpabcdef/in.csv", "data/b.json", "~/x", r"C:\data\in.csv", "/data/day=2026-03-01/part"],
        ),
        (
            "RuntimeError: job {} failed",
            ["123e4567-e89b-12d3-a456-426614174000", "abcdefab-dead-beef-face-abcdefabcdef", "a1b2c3", "j17"],
        ),
        (
            "RuntimeError: run {} is stale",
            ["scheduled__2026-03-01T10:00:00", "manual__2026-04-01T09:00_AbCd"],
        ),
        ("OSError: {} is unreachable", ["10.0.0.1:5432", "192.168.17.200:41", "fe80::abcd:1", "[::1]:80"]),
        ("OSError: <Connection object at {}> is closed", ["0x7f3a2c", "0xdeadbeef"]),
        ("SMTPError: {} was rejected", ["ann@example.com", "bob.b@example.org"]),
        ("HTTPError: Bad Gateway for url: https://api.example.com{}", ["", "/v1/users/7?page=two", ":443/a"]),
        ("ProgrammingError: table staging_{} exists", ["20260301", "7"]),
        ("AirflowException: Pod load-orders-{} returned a failure", ["xkqzbwmt", "a1b2c3d4"]),
        ("ClientError: throttled (RequestId: {})", ["QWERTYUIOP", "8XK2"]),
        ("OperationalError: server closed the connection\n[SQL: {}]", ["SELECT a", "DELETE FROM b"]),
        (REFUSED.format("warehouse", "{}"), ["10.0.0.5", "10.0.7.19", "::1"]),
        ("UniqueViolation: duplicate key\nDETAIL:  Key (code)=({}) already exists.", ["7", "abc", "a (b)"]),
        ("NotNullViolation: no name\nDETAIL:  Failing row contains ({}, null).", ["1, Ann", "2, Bob"]),
        ('ApiException: (404) pods "load-{}" not found', ["x7k2p9qa", "qwzrtkpm", "qwzrt"]),
        ("AirflowException: Got {}, configured to fail if != 0", ["1 result", "12 results"]),
        ("MemoryError: Unable to allocate {} for an array", ["512. MiB", "3.2 GiB"]),
        ("ValueError: stale by {}", ["2:00:00", "1 day, 2:00:00", "5 minutes"]),
        ("ValueError: stale since 10:00 {}", ["CET", "CEST", "UTC"]),
        ("OSError: {} exists", ["tmpabcdefgh", "tmpx_y9kqzz"]),
        ("OSError: connect to ip-{}.ec2.internal:8020 failed", ["10-0-1-5", "10-0-200-77"]),
        (SPARK.replace("CAUSE", "java.io.EOFException"), ["7" * digits for digits in range(1, 60)]),
    ],
)
def test_ids_times_paths_numbers_and_addresses_make_no_difference(template, values):
    assert len({of(template.format(value)) for value in values}) == 1


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("KeyError: '{}'", ["a", "b", "id", "customer_id", "address1", "phone2", "顧客", "注文"]),
        ("{}: it broke", ["KeyError", "ValueError", "S3UploadError", "S3DownloadError"]),
        (REFUSED.format("{}", "10.0.0.5"), ["warehouse", "crm", "db1", "db2", "db-1.prod", "db-2.prod"]),
        ("ConnectionError: {}:5432 refused", ["warehouse", "crm", "db1", "db2"]),
        ("ConnectionError: connection refused to {}", ["warehouse", "crm", "db1", "db2"]),
        ("ConnectionError: HTTPConnectionPool(host='{}', port=80)", ["api1.example.com", "api2.example.com"]),
        ("HTTPError: Bad Gateway for url: https://{}/v1", ["a.example.com", "b.example.com"]),
        ("AirflowNotFoundException: The conn_id `{}` isn't defined", ["crm", "warehouse"]),
        ("ValueError: 第3行{}", ["为空", "太长"]),
        ("AirflowException: The command returned a non-zero exit code {}.", ["1", "2", "127", "137", "-9"]),
        ("exited with code {}; no exception was captured", ["1", "137"]),
        ("CalledProcessError: Command 'x' returned non-zero exit status {}.", ["1", "137"]),
        ("HTTPError: {} Client Error:  for url: https://example.com", ["401", "429"]),
        ("ClientError: An error occurred ({}) when calling the HeadObject operation", ["403", "404"]),
        ("RuntimeError: the API answered with {}", ["HTTP 401", "HTTP 500", "status_code=429"]),
        ("DatabaseError: ORA-{}", ["00942", "01017"]),
        ("ModuleNotFoundError: No module named '{}'", ["h5py", "s3fs", "py4j"]),
        ("AirflowNotFoundException: The conn_id `{}` isn't defined", ["db1", "db2"]),
        ("{}: it broke", ["S3UploadFailed", "EC2Failed", "Http404"]),
        ("OSError: cannot reach {}", ["s3", "ec2", "k8s"]),
        ("TypeError: cannot cast to {}", ["int64", "float64"]),
        ("AirflowException: Pod {} returned a failure", ["load-orders", "load-users"]),
        (SPARK.format(1).replace("CAUSE", "{}"), ["java.lang.OutOfMemoryError", "java.io.EOFException"]),
        ("killed by {}", ["SIGKILL", "SIGABRT"]),
        ("RuntimeError: " + "and so on " * 1000 + "because {}", ["the disk is full", "access is denied"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_different_errors_differ(template, values):
    assert len({of(template.format(value)) for value in values}) == len(values)


def test_a_failure_with_no_text_is_known_by_its_cause():
    assert fingerprint(None, None, "killed") != fingerprint(None, None, "timeout")
    assert fingerprint("", None, None) == fingerprint(None, None, "unknown")


@pytest.mark.parametrize(
    "piece", ["a", "a.", "a-", "a:", "/", "a://", "host ", "1", "'a", "\ud800", "a__", ")=(", "\n\t"]
)
def test_only_the_ends_of_a_hostile_text_are_read(piece):
    assert of(piece * 1_000_000) == of(piece * 10_000)


def test_fingerprints_never_change_between_releases():
    assert of("KeyError: 'customer_id'") == "fe7d893fac0c"
    assert of(REFUSED.format("db1.prod", "10.0.0.5")) == "95987c3acbc1"
    assert of("OSError: cannot read s3://lake/a/b.csv in run manual__2026-03-01 on Monday") == "821cf0dfd2c9"
    assert of("AirflowException: 3 rows in s3, 2 GiB; exit code 137") == "e8db071d9451"
    assert fingerprint(None, None, "unknown") == "0cd7899f1353"
