"""Tasks whose exceptions say little of why they failed."""

import os
import signal
import subprocess

import tenacity
from any_airflow import DAG, BaseOperator, BashOperator, get_current_context, task
from failing_trigger import RaisingTrigger

STORM = 30
COPY = r"""
printf '\033[32mcopying\033[0m\n 10%%|#   |\r100%%|####|\n'
echo 'cp: error writing /data/orders.csv: No space left on device' >&2
echo 'cleaning up'
exit 1
"""

with DAG("wrapped", schedule=None):

    @task
    def load():
        @tenacity.retry(stop=tenacity.stop_after_attempt(2))
        def fetch():
            raise ConnectionError("the warehouse refused")

        fetch()

    load()

with DAG("bash", schedule=None):
    BashOperator(task_id="work", bash_command=COPY)

with DAG("captured", schedule=None):

    @task
    def export():
        subprocess.run(["ls", "/no/such/export"], capture_output=True, check=True, env={"LC_ALL": "C"})

    export()

with DAG("external", schedule=None):

    @task.external_python(python=os.environ["OTHER_PYTHON"], expect_airflow=False)
    def score():
        import no_such_library  # noqa: F401

    score()

for name in ("dbt_test", "dbt_model"):
    with DAG(name, schedule=None):
        project = f"{os.environ['AIRFLOW_HOME']}/{name}"
        BashOperator(task_id="work", bash_command=f"{os.environ['DBT']} build", cwd=project)


class AwaitJob(BaseOperator):
    def execute(self, context):
        self.defer(trigger=RaisingTrigger(), method_name="execute")


with DAG("deferred", schedule=None):
    AwaitJob(task_id="work")

with DAG("mapped", schedule=None):

    @task(map_index_template="{{ table }}")
    def copy(table):
        get_current_context()["table"] = table
        if table == "refunds":
            raise ValueError("no rows")

    copy.expand(table=["orders", "refunds"])

with DAG("secret", schedule=None):
    refusal = "error: refused {{ var.value.crm_api_key | urlencode }} with password=fake-pass-4711"
    BashOperator(task_id="work", bash_command=f"echo '{refusal}'; exit 1")

with DAG("storm", schedule=None, max_active_tasks=STORM):
    BashOperator.partial(task_id="work").expand(bash_command=["echo 'fatal: host is down'; exit 7"] * STORM)

with DAG("killed", schedule=None):

    @task(priority_weight=100)  # so that it runs in the midst of the storm
    def train():
        os.kill(os.getpid(), signal.SIGKILL)

    train()
