"""The parts of the surface that show in use: on the first release's store, with no engine."""

import hmac
import json
import os
import sqlite3
import time
from contextlib import closing

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from airflow_windsock.cli import app
from airflow_windsock.model.access import Access
from airflow_windsock.web.app import create_app
from airflow_windsock.web.metrics import exporter
from tests.release import frozen
from tests.release.surface.facts import REQUIRES, of_schema, of_value
from tests.support.http import Response, StandIn
from tests.support.reconciler_rig import ReconcilerRig

SCHEMA = "0003"
MORE_RULES = """
  - {name: routed, when: task_failed}
  - {name: warned-of, when: task_failed, match: {dag_id: "^etl.*$"}}
routes: [{match: {tag: finance}, notify: boss}, {notify: team}]
metrics: {public: true, airflow_exporter: true}
"""
# So that no list is empty, and every metric has a series.
FILL_GAPS = """
UPDATE windsock_outbox SET error = 'A flaw.', finished_at = datetime() WHERE id = 1;
INSERT INTO windsock_durations VALUES ('etl', 'dag', 60, 1, 42.5);
INSERT INTO windsock_outcomes VALUES ('etl', '', 'success', 1, '2026-03-02 09:00:00.000000');
UPDATE windsock_census SET body = '{"owner": "ada", "paused": false, "labels": {}, "runs": {"failed": 1},
    "last_state": "failed", "tasks": [["load", "failed", 1]]}';
UPDATE windsock_notes SET body = json_patch(body, '{"tasks": {"etl": {"queued": 1}},
    "running_since": {"etl": "2026-03-02T09:00:00Z"}, "queued_since": {"etl": "2026-03-02T09:00:00Z"}}')
    WHERE name = 'sample';
"""
EVENTS = """
{"kind":"task", "state":"failed", "dag_id":"etl", "run_id":"1", "task_id":"t", "at":"2026-03-01T10:00Z"}
{"kind":"task", "state":"success", "dag_id":"etl", "run_id":"2", "task_id":"t", "at":"2026-03-01T11:00Z"}
"""
COMMANDS = [
    "check",
    "check --config broken.yaml",
    "status",
    "doctor --worker",
    "silence add dag_id=etl --for 1h --comment why --author ada",
    "silence list",
    "alerts",
    "explain etl",
    "explain a",
    "explain rate",
    "explain hushed",
    "silence expire 3",
    "ack 11 --author ada",
    "close 11 --author ada",
    "retry",
    "replay - --messages",
    "backtest --since 2026-03-01T00:00Z --until 2026-03-02T00:00Z --messages",
    "import-history --since 1h",
    "test team --preview",
    "test team",
]
# Bookmarks, and the links in messages that have been sent, lead to these.
PAGES = [
    "/",
    "/?dag_id=etl&period=7d",
    "/alerts/11",
    "/alerts/11/ack",
    "/alerts/11/close",
    "/dags/etl?task_id=load",
    "/rules",
    "/rules/failures",
    "/silences",
    "/silences/2/expire",
    "/metrics",
    "/api/v1/openapi.json",
]
FILTERS = "capitalize default first join last length lower trim truncate(20) upper"


class ObservedService(StandIn):
    def answer(self, request):
        return Response()


class Install:
    def __init__(self, home):
        self._home, self._database = home, home / "windsock.db"  # the default, beside a SQLite Airflow

    def __enter__(self):
        frozen.restore(f"sqlite:///{self._database}", SCHEMA)
        (self._home / "windsock.yaml").write_text(frozen.read(SCHEMA)["config"] + MORE_RULES)
        (self._home / "broken.yaml").write_text("rules: 5")
        with closing(sqlite3.connect(self._database)) as db:
            db.executescript(FILL_GAPS)
        airflow = ReconcilerRig(f"sqlite:///{self._home}/airflow.db")  # where Airflow looks by default
        airflow.dag()
        airflow.run(1, "failed", ended=70)
        airflow.task("load", "failed", 60)
        self._web = TestClient(create_app(identify=_admin), follow_redirects=False)
        return self

    def __exit__(self, *_):
        self._web.close()

    def api(self):
        document = self._web.get("/api/v1/openapi.json").json()
        schemas = document["components"]["schemas"]
        references = [f"#/components/schemas/{name}" for name in schemas]
        for name, schema in schemas.items():  # generated clients use these names
            facts = of_schema(f"schema {name}", schema, document, followed=references)
            yield from (fact for fact in facts if REQUIRES not in fact)  # an answer may gain any field
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                yield from _of_operation(f"{method.upper()} {path}", operation, document)

    def routes(self):
        for path in PAGES:
            yield f"GET {path} answers {self._web.get(path).status_code}"
        key = hmac.digest(os.environ["AIRFLOW__WINDSOCK__INGEST_KEY"].encode(), b"windsock ingest", "sha256")
        for row in frozen.read(SCHEMA)["tables"]["windsock_snapshots"][:2]:  # as the release's workers sign
            now, body = str(int(time.time())), row["body"]
            signature = hmac.digest(key, f"{now}.{body}".encode(), "sha256").hex()
            headers = {"Windsock-Time": now, "Windsock-Signature": signature}
            status = self._web.post("/ingest", content=body, headers=headers).status_code
            what = "data check" if "check" in json.loads(body) else "snapshot"
            yield f"POST /ingest of a {what} answers {status}"

    def metrics(self):
        for page in (self._web.get("/metrics").text, exporter()({}).body.decode()):
            for family in text_string_to_metric_families(page):
                yield f"{family.name} is a {family.type}"
                for sample in family.samples:
                    yield from (f"{sample.name} has the label {label}" for label in sample.labels)
                    for label in sample.labels.keys() & {"le", "result", "status"}:
                        yield f"{sample.name} has {label}={sample.labels[label]}"

    def json_outputs(self):
        for command in COMMANDS:
            name = " ".join(command.split()[: 2 if command.startswith("silence") else 1])
            for value in self._run(command):
                yield from of_value(f"{name}: $", value)

    def messages(self):
        """The webhook's request, Alertmanager's, and what a template can use."""
        with ObservedService() as service:
            webhook = {"url": service.url, "secret": "whsec_" + "A" * 32}
            self._test({"webhook": webhook})
            self._test({"alertmanager": {"url": service.url}})
        hook, alertmanager = service.requests
        yield from of_value("webhook: $", hook.json())
        yield from (f"webhook: header {name.lower()}" for name in hook.headers if "webhook" in name.lower())
        yield from of_value("alertmanager: $", alertmanager.json())
        data = hook.json()["data"]
        variables = [*data, *data["failures"][0], *(f"alert.{key}" for key in data["alert"])]
        for expression in [*variables, *(f"title | {name}" for name in FILTERS.split())]:
            template = {"text": f"{{% if {expression} %}}It is known.{{% endif %}}"}
            if "It is known." in self._test({"console": {"template": template}}, "--preview")["text"]:
                yield f"template: {expression}"

    def saved_config(self):
        """Breaks the file, so it comes last."""
        (self._home / "windsock.yaml").write_text("rules: 5")
        rules = TestClient(create_app(identify=_admin)).get("/api/v1/rules").json()["rules"]
        yield from (f"rule {rule['name']} is read from the store" for rule in rules)

    def _test(self, channels, option=""):
        (self._home / "test.yaml").write_text(f"receivers: {json.dumps({'team': channels})}")
        return self._run(f"test team --config test.yaml {option}")[0]["channels"][0]

    def _run(self, command):
        words = [str(self._home / word) if word.endswith(".yaml") else word for word in command.split()]
        result = CliRunner().invoke(app, [*words, "--json"], input=EVENTS, catch_exceptions=False)
        assert result.stdout, f"windsock {command}: {result.output}"
        return [json.loads(line) for line in result.stdout.splitlines()]


async def _admin(request):
    return Access("admin", None, None)


def _of_operation(route, operation, document):
    yield route
    yield f"{route} is called {operation['operationId']}"
    for each in operation.get("parameters", ()):
        yield from of_schema(f"{route} ?{each['name']}", each["schema"], document)
        if each.get("required"):
            yield f"{route}{REQUIRES}{each['name']}"
    for each in operation.get("requestBody", {}).get("content", {}).values():
        yield from of_schema(f"{route} body", each["schema"], document)
    for status, response in operation["responses"].items():
        yield f"{route} {status}"
        for each in response.get("content", {}).values():
            # The fields of a named schema are listed once, under its name.
            yield f"{route} {status} gives {each['schema'].get('$ref', '').rpartition('/')[2]}"
