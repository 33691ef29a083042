import json
import os
import subprocess
import sys

import pytest

from tests.support.smtp import MailServer


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server


@pytest.fixture
def send_sample(mail, tmp_path):
    (tmp_path / "windsock.yaml").write_text(f"""
        receivers:
          team:
            email: {{to: a@example.com, from: b@example.com, host: {mail.host}, port: {mail.port}, tls: none}}
            console:
    """)
    command = [
        sys.executable,
        "-c",
        "from airflow_windsock.cli import main; main()",
        "test",
        "team",
        "--json",
    ]
    environ = os.environ | {"AIRFLOW_HOME": str(tmp_path), "WINDSOCK_CONFIG": str(tmp_path / "windsock.yaml")}
    # This Airflow has no database, which a receiver that names its whole server does not need.
    return lambda: subprocess.run(command, env=environ, capture_output=True, text=True)


def test_each_channel_gets_the_sample(send_sample, mail):
    result = send_sample()

    assert result.returncode == 0
    assert [channel["sent"] for channel in json.loads(result.stdout)["channels"]] == [True, True]
    assert mail.wait_for_mails(1)[0].recipients == ["a@example.com"]
    assert "[windsock to team]" in result.stderr


def test_a_channel_that_refuses_fails_the_command_but_not_the_others(send_sample, mail):
    mail.refuse["a@example.com"] = "550 No such user"

    result = send_sample()

    email, console = json.loads(result.stdout)["channels"]
    assert (result.returncode, email["sent"], console["sent"]) == (1, False, True)
    assert "No such user" in email["error"]
