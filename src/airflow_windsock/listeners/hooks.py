"""These are the hooks that Airflow calls on a failure. A success has no hook, and imports nothing.

One signature serves Airflow 2 and 3, as pluggy passes only the arguments that a hook names.
"""

from typing import Any

from pluggy import HookimplMarker

from airflow_windsock.base.guard import never_raises

hookimpl = HookimplMarker("airflow")


@hookimpl
def on_task_instance_failed(task_instance: Any, error: BaseException | str | None) -> None:
    with never_raises("report this task's failure"):
        from airflow_windsock.listeners import capture, sender

        snapshot = capture.failed_try(task_instance, error)
        # Only the task's own process has the exception, and that process is about to end.
        sender.send_snapshot(snapshot, wait=isinstance(error, BaseException))


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    with never_raises("report this run's failure"):
        from airflow_windsock.listeners import capture, sender

        snapshot = capture.failed_run(dag_run.dag_id, dag_run.run_id, dag_run.clear_number, msg)
        sender.send_snapshot(snapshot, wait=False)


def preload() -> None:
    """Import the hooks' modules in the scheduler, so that neither it nor a forked worker waits for them."""
    with never_raises("prepare its hooks"):
        from airflow_windsock.ingest import client  # noqa: F401
        from airflow_windsock.listeners import capture, sender  # noqa: F401
