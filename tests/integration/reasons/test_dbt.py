"""The reasons for what real dbt prints, and for the results from which Cosmos words its exception."""

import json

import pytest

from airflow_windsock.reasons.model import FailedTry, Location
from airflow_windsock.reasons.registry import find_reason

MODELS = {
    "models/orders.sql": "select 1 as id union all select 1",
    "models/customers.sql": "select 1 as id",
    "models/revenue.sql": "select amount from {{ ref('customers') }}",
    "models/schema.yml": "models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]",
}
RUNNER = """
import json
from dbt.cli.main import dbtRunner
results = dbtRunner().invoke(["build", "--quiet"]).result.results
print(json.dumps([(each.node.name, each.message) for each in results if each.status in ("error", "fail")]))
"""
BROKEN_MODEL = (
    'revenue (models/revenue.sql): Binder Error: Referenced column "amount" not found in FROM clause!'
)
FAILED_TEST = "Got 1 result, configured to fail if != 0"


@pytest.fixture(scope="module")
def project(dbt, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    dbt.write_project(folder, MODELS)
    return folder


def under_bash(dbt, project, *arguments):
    result = dbt.run(project, dbt.program, *arguments)
    error = f"Bash command failed. The command returned a non-zero exit code {result.returncode}."
    assert result.returncode, result.stdout
    log = ("Output:", *result.stdout.splitlines(), f"Command exited with return code {result.returncode}")
    return find_reason(FailedTry(f"AirflowException: {error}", "AirflowException", log=log))


def test_a_failed_test_is_named_with_its_file_and_its_rows(dbt, project):
    reason = under_bash(dbt, project, "build", "--select", "orders")
    assert reason.summary == "dbt test failed: unique_orders_id"
    assert reason.details == (
        f"unique_orders_id (models/schema.yml): {FAILED_TEST}",
        "PASS=1 WARN=0 ERROR=1 SKIP=0 NO-OP=0 TOTAL=2",
    )


def test_a_broken_model_comes_before_a_failed_test(dbt, project):
    reason = under_bash(dbt, project, "build")
    assert (reason.summary, reason.location) == ("dbt model failed: revenue", Location("models/revenue.sql"))
    assert reason.details[:2] == (BROKEN_MODEL, f"unique_orders_id (models/schema.yml): {FAILED_TEST}")


def test_results_as_cosmos_joins_them(dbt, project):
    results = json.loads(dbt.run(project, dbt.python, "-c", RUNNER).stdout.splitlines()[-1])
    nodes = "\n".join(f"{name}: {message}" for name, message in results)
    error = f"CosmosDbtRunError: dbt invocation completed with errors: {nodes}"
    reason = find_reason(FailedTry(error, "CosmosDbtRunError"))
    assert reason.summary == "dbt model failed: revenue"
    assert reason.details == (BROKEN_MODEL, f"unique_orders_id: {FAILED_TEST}")


def test_a_project_that_does_not_compile(dbt, tmp_path):
    dbt.write_project(tmp_path, {"models/orders.sql": "select * from {{ ref('gone') }}"})
    reason = under_bash(dbt, tmp_path, "build")
    assert reason.summary.startswith("dbt failed: Compilation Error: Model 'model.shop.orders'")
    assert "depends on a node named 'gone'" in reason.summary
