"""Forks as a worker does, and prints the CPU time that each child spends on Airflow's plugins."""

import gc
import json
import sys
from importlib.metadata import entry_points
from multiprocessing import get_context
from time import process_time

import airflow.sdk.execution_time.supervisor  # noqa: F401
from airflow.sdk._shared.module_loading import entry_points_with_dist
from airflow.sdk.execution_time.task_runner import get_listener_manager
from airflow.sdk.plugins_manager import integrate_macros_plugins


def is_windsock(module):
    return module.partition(".")[0] == "airflow_windsock"


providers = [each for each in entry_points(group="apache_airflow_provider") if is_windsock(each.module)]
# Airflow may have asked for the provider's description as it was imported. Each child asks anew.
for module in list(filter(is_windsock, sys.modules)):
    del sys.modules[module]
entry_points_with_dist("airflow.plugins")  # Airflow's search of all packages, which is the same without
gc.freeze()


def task(_):
    return {"plugin": seconds(load_plugins), "failure": seconds(preload) if providers else 0}


def seconds(action):
    began = process_time()
    action()
    return process_time() - began


def preload():
    sys.modules["airflow_windsock.listeners.hooks"].preload()


def load_plugins():
    for provider in providers:
        provider.load()()
    get_listener_manager()
    integrate_macros_plugins()


with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    print(json.dumps(pool.map(task, range(int(sys.argv[1])), chunksize=1)))
