"""Describes where a task instance is in a loop of tasks, which Airflow has from 3.4 on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Iteration:
    number: int  # from 1
    # How Airflow addresses the task instance. An iteration that is cleared and made anew has another region.
    region_id: str
    region_index: int
