import subprocess
import sys

import pytest

from airflow_windsock.model.fingerprints import reason_fingerprint
from airflow_windsock.reasons.model import FailedTry, Location
from airflow_windsock.reasons.registry import find_reason, needs_log

BASH = "Bash command failed. The command returned a non-zero exit code {}."
OWN_TRACEBACK = "Task failed with exception\nTraceback (most recent call last):\n  File \nAirflowException: x"


def failure(message, *log):
    return FailedTry(f"AirflowException: {message}", "AirflowException", log=log)


def bash(output, code=1, command="bin/load.sh || echo error"):
    started = "An error from before", f"Running command: ['bash', '-c', '{command}']", "Output:"
    ended = f"Command exited with return code {code}", OWN_TRACEBACK
    return find_reason(failure(BASH.format(code), *started, *output.split("\n"), *ended))


def python(folder, script):
    (folder / "job.py").write_text(script)
    return subprocess.run([sys.executable, "-S", folder / "job.py"], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("copying\nthe feed is empty", "the feed is empty"),
        ("cp: cannot stat 'a'\ncleaning up\nmake: *** [all] Error 1", "cp: cannot stat 'a'"),
        ("\x1b[31mERROR: no quota\x1b[0m\n 40%|████  | 4/10\n", "ERROR: no quota"),
        ("10 done\r20 done\rdisk is full\r", "disk is full"),
        ("2026-03-01 04:00:11,123 FATAL no route\n2026-03-01 04:00:12 INFO 1 error seen", "FATAL no route"),
        ("  0     0    0     0    0 --:--:-- --:--:--     0curl: (6) No host", "curl: (6) No host"),
        ("Error in configuration:\n  port is missing", "Error in configuration: port is missing"),
        (
            "tar: a: Cannot open\ntar: Exiting with failure status due to previous errors",
            "tar: a: Cannot open",
        ),
        (
            "Permission denied\nfatal: Could not read from remote repository.\nPlease check",
            "Permission denied",
        ),
        ("cp: cannot stat 'a'\nERROR: job failed", "cp: cannot stat 'a'"),
        ("copying\nERROR: job failed\ncleaning up", "ERROR: job failed"),
        (
            "npm error no package.json\nnpm error A complete log of this run is in x",
            "npm error no package.json",
        ),
        ("failed with exit code 3: read-only\ncleaning up", "failed with exit code 3: read-only"),
        ("ERROR:  no relation\nLINE 1: select error from orders\n   ^", "ERROR: no relation"),
        ("Error: status 503\n    at createError (/app/a.js:16:15)\nNode.js v18.19.0", "Error: status 503"),
        ("ERROR no quota\n/app/a.py:3: SyntaxWarning: invalid escape sequence", "ERROR no quota"),
        ("ERROR no quota\n2026-03-01 04:00:12,123 - etl - INFO - wrote an error report", "ERROR no quota"),
        ('ERROR no quota\n{"ts":1,"level":"info","error":null}\nlevel=info error=nil', "ERROR no quota"),
        ("ERROR: /data is at 100% [limit 90%]", "ERROR: /data is at 100% [limit 90%]"),
        ("error: retrying\n" + "a row\n" * 40 + "gave up", "gave up"),
        (
            'Exception in thread "main" a.b.JobException: aborted\n'
            + "\tat a.B.c(B.java:1)\n" * 80
            + "Caused by: java.io.IOException: disk is full\n\t... 9 more\n26/03/01 04:00:11 INFO Shutdown",
            "IOException: disk is full",
        ),
    ],
)
def test_the_line_that_says_why_is_chosen(output, said):
    assert bash(output).summary == f"command exited with code 1: {said}"


def test_the_details_are_the_lines_around_it():
    assert bash("a\nb\nc\nerror: x\nd\ne\nf").details == ("b", "c", "error: x", "d", "e")


def test_a_traceback_is_preferred_with_its_cause_and_place(tmp_path):
    script = "def read():\n  {}['id']\ntry: read()\nexcept KeyError as e: raise OSError('bad feed') from e"
    reason = bash(python(tmp_path, script) + "ERROR: the job failed")
    assert reason.summary == "command exited with code 1: OSError: bad feed (caused by KeyError: 'id')"
    assert reason.location == Location(str(tmp_path / "job.py"), 2, "read")


def test_a_syntax_error_is_found(tmp_path):
    assert bash(python(tmp_path, "a b")).summary.endswith(": SyntaxError: invalid syntax")


if sys.version_info >= (3, 11):

    @pytest.mark.parametrize("first", ["KeyError('id')", "caught()"])
    def test_a_printed_group_gives_its_first_member(tmp_path, first):
        script = "def caught():\n  try: {}['id']\n  except KeyError as e: return e\n"
        printed = python(tmp_path, f"{script}raise ExceptionGroup('two', [{first}, OSError('x')])")
        assert bash(printed).summary == "command exited with code 1: KeyError: 'id'"


def test_silent_commands_differ_by_their_scripts():
    first, second = bash("", command="bin/export.sh"), bash("", command="bin/backup.sh")
    assert first.summary == second.summary == "command exited with code 1"
    assert first.key != second.key


def test_a_killed_command_is_not_blamed_on_its_last_line():
    reason = bash("row 7\nSending SIGTERM signal to process group", code=137)
    assert (reason.summary, reason.details, reason.cause) == (
        "command was killed by SIGKILL",
        ("row 7",),
        "killed",
    )


@pytest.mark.parametrize(
    ("message", "started", "heading"),
    [
        ("SSH operator error: exit status = 2", "Running command: load\nexit", "2"),
        (
            "Docker container failed: {'Error': None, 'StatusCode': 3}",
            "Starting docker container from image a",
            "3",
        ),
        ("Process returned non-zero exit status 1.\nno", "Executing cmd: python script.py", "1"),
        (
            "Cannot execute: spark-submit --name a /j/etl.py. Error code is: 1.",
            "Spark-Submit cmd: a",
            "1 (etl.py)",
        ),
        (
            "Command 'TOKEN=abc /bin/sync -v' returned non-zero exit status 4.",
            "Filling up the DagBag a",
            "4 (sync)",
        ),
    ],
)
def test_each_operator_gets_its_commands_output(message, started, heading):
    assert needs_log(failure(message))
    reason = find_reason(failure(message, started, "no luck", "::group::Post Execute", OWN_TRACEBACK))
    assert (reason.summary, reason.details) == (f"command exited with code {heading}: no luck", ())


def test_without_a_log_an_error_gives_what_it_quotes_or_nothing():
    assert find_reason(failure("Process returned non-zero exit status 1.\nno feed")).summary.endswith(
        ": no feed"
    )
    assert find_reason(failure(BASH.format(1))) is None


def test_dbts_failed_tests_are_sorted_and_counted():
    failures = "".join(
        f"04:00:01  Failure in test {name} (a.yml)\n04:00:01    Got 2 results\n" for name in "edcba"
    )
    reason = bash(f"{failures}04:00:01  Warning in test w (a.yml)\n04:00:02  Done. PASS=0 ERROR=5")
    assert reason.summary == "dbt test failed: a, b, c and 2 more"
    assert reason.details[2:] == ("c (a.yml): Got 2 results", "and 2 more", "PASS=0 ERROR=5")


def test_dbt_is_not_blamed_for_a_later_command():
    reason = bash(
        "04:00:00  Running with dbt=1.9.0\n04:00:02  Done. PASS=3 ERROR=0\naws: command not found", 127
    )
    assert reason.summary == "command exited with code 127: aws: command not found"


def test_a_stale_source_is_named():
    reason = bash(
        "04:00:00  Running with dbt=1.9.0\n04:00:01  1 of 1 ERROR STALE freshness of raw.orders ... [ERROR]"
    )
    assert reason.summary == "dbt source freshness failed: raw.orders"


def test_a_trigger_gives_its_own_exception():
    parts = [
        "Traceback (most recent call last):\n",
        '  File "/plugins/jobs.py", line 9, in run\n    raise LookupError(state)\n',
        "LookupError: unknown job state PARKED\n",
    ]
    log = "Trigger failed:\n" + "\n".join(parts), OWN_TRACEBACK
    error = "TaskDeferralError: Trigger failure", "TaskDeferralError"
    assert needs_log(FailedTry(*error))
    assert find_reason(FailedTry(*error, log=(OWN_TRACEBACK,))) is None
    reason = find_reason(FailedTry(*error, log=log))
    assert reason.summary == "trigger failed: LookupError: unknown job state PARKED"
    assert (str(reason.location), reason.cause) == ("/plugins/jobs.py:9 in run", "trigger")


def silent(command):
    error = subprocess.CalledProcessError(1, command)
    return find_reason(FailedTry(f"CalledProcessError: {error}", "CalledProcessError"))


def test_without_output_a_script_or_else_a_subcommand_tells_failures_apart():
    def of(command):
        return reason_fingerprint(silent(command).key, None, None)

    assert of(["python3", "-m", "shop.load"]) != of(["python3", "-m", "shop.export"])
    assert of(["git", "push"]) != of(["git", "fetch"])
    assert of(["sync", "--day", "2026-03-01"]) == of(["sync", "--day", "2026-03-02"])
    assert of(["load.sh", "eu"]) == of(["load.sh", "us"])


def test_the_program_is_not_the_shells_preparation():
    assert silent("set -e; cd /opt && make deploy").summary == "command exited with code 1 (make)"
