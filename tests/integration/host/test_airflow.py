"""host/ and the plugin against the installed Airflow, in a fresh home, with no server running."""

import json
import os
import sys

import pytest

from tests.support.airflow import AIRFLOW_3, BIN, DAGS
from tests.support.processes import run

WEB = "API" if AIRFLOW_3 else "WEBSERVER"


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    """Run code in a new process that has imported Airflow, and return its `result`."""
    home = tmp_path_factory.mktemp("home")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "PYTHONDONT"))}
    fixed = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False", "PYTHONPATH": str(DAGS)}
    # The first command writes airflow.cfg.
    run([BIN / "airflow", "config", "get-value", "core", "executor"], env=inherited | fixed)

    def evaluate(code, **env):
        script = f"import airflow, json, os, sys\n{code}\nprint('result:', json.dumps(result))"
        output = run([sys.executable, "-c", script], env=inherited | fixed | env, cwd=home)
        return json.loads(output.rpartition("result:")[2].splitlines()[0])

    return evaluate


def test_loading_the_plugin_brings_no_library_and_no_thread(evaluate):
    libraries, threads, listeners = evaluate("""
import airflow.plugins_manager, airflow.listeners.listener, multiprocessing, threading
before = set(sys.modules)
from airflow_windsock.plugin import WindsockPlugin
import airflow_windsock.authoring
WindsockPlugin().on_load()
libraries = {name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
result = sorted(libraries), threading.active_count(), len(WindsockPlugin.listeners)
""")
    assert (libraries, threads, listeners) == (["airflow_windsock"], 1, 1)


def test_a_secret_that_airflow_knows_or_the_environment_names_is_masked_when_encoded(evaluate):
    masker = "airflow.sdk.log" if AIRFLOW_3 else "airflow.utils.log.secrets_masker"
    code = f"""
from {masker} import mask_secret
from airflow_windsock.ingest.error_text import mask_and_truncate
mask_secret("fake/key+1=")
result = mask_and_truncate("404 for /fake%2Fkey%2B1%3D/fake%2Bkey%3D2/orders")
"""
    assert evaluate(code, CRM_TOKEN="fake+key=2") == "404 for /***/***/orders"


def test_with_listeners_off_airflow_has_none(evaluate):
    code = "from airflow.listeners.listener import get_listener_manager as get; result = get().has_listeners"
    assert evaluate(code, AIRFLOW__WINDSOCK__LISTENERS="False") is False


def test_a_fresh_airflow_cfg_gives_every_process_the_same_usable_key(evaluate):
    code = """
from airflow_windsock.host.ingest import ingest_secret
from airflow_windsock.ingest.signing import derive_key
result = derive_key(ingest_secret()).hex()
"""
    assert evaluate(code) == evaluate(code)


def test_the_ingest_address_follows_airflows_settings(evaluate):
    urls = evaluate(f"""
from airflow_windsock.host.ingest import ingest_url
result = [ingest_url()]
for name, value in [
    ("{WEB}__BASE_URL", "https://example.com/airflow"),
    ("CORE__EXECUTION_API_SERVER_URL", "http://api:8080/airflow/execution/"),
    ("WINDSOCK__INGEST_URL", "http://other/windsock/ingest"),
]:
    os.environ["AIRFLOW__" + name] = value
    result.append(ingest_url())
""")
    public = "https://example.com/airflow/windsock/ingest"
    assert urls == [
        "http://localhost:8080/windsock/ingest",
        public,
        "http://api:8080/airflow/windsock/ingest" if AIRFLOW_3 else public,
        "http://other/windsock/ingest",
    ]


def test_connections_come_from_airflows_backends_and_a_fault_is_not_absence(evaluate):
    found, fault, encrypted, decrypted = evaluate(
        """
from airflow_windsock.host import settings
found = settings.connection("slack")
try:
    fault = settings.connection("other")  # this home's database has no tables
except Exception as error:
    fault = type(error).__name__
encrypted = settings.encrypt("grüß")
result = [found.password, found.extra], fault, encrypted, settings.decrypt(encrypted)
""",
        AIRFLOW_CONN_SLACK='{"conn_type": "slack", "password": "xoxb-1", "extra": {"timeout": 3}}',
        AIRFLOW__CORE__FERNET_KEY="A" * 43 + "=",
    )
    assert found == ["xoxb-1", {"timeout": 3}]
    assert fault == "OperationalError"
    assert encrypted != decrypted == "grüß"


def test_mail_settings_are_those_that_this_airflow_obeys(evaluate):
    code = """
import inspect, airflow.utils.email
from airflow_windsock.host import settings
reads_login = "SMTP_USER" in inspect.getsource(airflow.utils.email.send_mime_email)
try:
    from airflow.sdk.execution_time import task_runner
    uses_notifier = "SmtpNotifier" in inspect.getsource(task_runner)
except ImportError:
    uses_notifier = False
result = settings.smtp_login(), reads_login, settings.mails_by_connection(), uses_notifier
"""
    login, reads_login, by_connection, uses_notifier = evaluate(
        code, AIRFLOW__SMTP__SMTP_USER="me", AIRFLOW__SMTP__SMTP_PASSWORD_CMD="printf secret"
    )
    assert login == (["me", "secret"] if reads_login else None)
    assert by_connection == uses_notifier


def test_callbacks_leave_a_dag_the_same_at_each_parse(evaluate):
    code = """
from any_airflow import DAG, BashOperator
from airflow.serialization import serialized_objects
from airflow_windsock.authoring import notify

defaults = {"on_retry_callback": notify("a", "b")}
with DAG("etl", schedule=None, on_failure_callback=notify("a"), default_args=defaults) as dag:
    BashOperator(task_id="one", bash_command="true", on_failure_callback=[notify(), notify])
    BashOperator.partial(task_id="many", on_failure_callback=notify("b")).expand(bash_command=["true"])
serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
result = serializer.to_dict(dag)
"""
    first = evaluate(code, PYTHONHASHSEED="1")
    assert "on_failure_callback" in json.dumps(first)
    assert " at 0x" not in json.dumps(first)
    assert first == evaluate(code, PYTHONHASHSEED="1")


if AIRFLOW_3:

    def test_a_retry_passes_on_the_token_that_logged_the_user_in_and_not_a_proxys(evaluate):
        code = """
import anyio, fastapi, jwt
from airflow.api_fastapi import app
from airflow_windsock.host.web.auth import token_of

class Manager:
    async def get_user_from_token(self, token):
        if token != "own":
            raise jwt.InvalidTokenError
        return "erin"

app.get_auth_manager = Manager
result = []
for bearers in ([], [b"proxy"], [b"proxy", b"own"]):
    headers = [(b"cookie", b"_token=cookie"), *((b"authorization", b"Bearer " + each) for each in bearers)]
    result.append(anyio.run(token_of, fastapi.Request({"type": "http", "headers": headers})))
"""
        assert evaluate(code) == ["cookie", "cookie", "own"]
