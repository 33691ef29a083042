"""Writes the reliability view as CSV, in which no cell is a formula to a spreadsheet."""

import csv
import re
from dataclasses import fields
from datetime import time
from io import StringIO

from airflow_windsock.views.reliability import Change, Figures, Reliability

_FIGURES = [field.name for field in fields(Figures)]
_CHANGES = [field.name for field in fields(Change)]
HEADINGS = [
    *("dag_id", "owners", "tags", "since", "until"),
    *_FIGURES,
    *(f"change_{name}" for name in _CHANGES),
    *(f"previous_{name}" for name in _FIGURES),
]
# Where a cell can begin: some locales split a line at semicolons, and then ignore the quotes.
_FORMULA = re.compile(r"""(^|[;,])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def as_csv(view: Reliability) -> str:
    text = StringIO()
    writer = csv.writer(text)
    writer.writerow(HEADINGS)
    for dag in view.dags:
        values = [
            *(dag.dag_id, ", ".join(dag.owners), ", ".join(dag.tags), view.since, view.until),
            *(getattr(dag, name) for name in _FIGURES),
            *(getattr(dag.change, name) for name in _CHANGES),
            *(getattr(dag.previous, name) if dag.previous else None for name in _FIGURES),
        ]
        writer.writerow(map(_cell, values))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", _UNPRINTABLE.sub(" ", value))
    return f"{value:%H:%M}" if isinstance(value, time) else value
