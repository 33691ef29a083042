"""Runs the engine with the arguments that the supervisor gives it."""

from argparse import ArgumentParser
from datetime import datetime, timezone

from airflow_windsock.engine.process import run
from airflow_windsock.installation import Installation

parser = ArgumentParser()
parser.add_argument("--parent", type=int, required=True, help="end when this process does")
parser.add_argument("--started", type=float, required=True, help="when Airflow started, in Unix seconds")
parser.add_argument("--component", type=int, help="while this process lives, replace a parent that ends")
arguments = parser.parse_args()
run(
    Installation.locate(),
    parent=arguments.parent,
    started_at=datetime.fromtimestamp(arguments.started, timezone.utc),
    component=arguments.component,
)
