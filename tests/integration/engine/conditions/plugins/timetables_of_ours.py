"""Timetables as a team would write them."""

import sys

from airflow.plugins_manager import AirflowPlugin
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable


class MorningAfter(Timetable):
    """Each day's run starts at 08:00 on the next."""

    def infer_manual_data_interval(self, *, run_after):
        return DataInterval.exact(run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.end if last else restriction.earliest.start_of("day")
        end = start.add(days=1)
        return DagRunInfo(run_after=end.add(hours=8), data_interval=DataInterval(start, end))


class Moody(MorningAfter):
    """It works for Airflow, and for nobody else."""

    def next_dagrun_info(self, **arguments):
        if "airflow_windsock.engine.conditions.evaluator" in sys.modules:
            raise RuntimeError("no calendar here")
        return super().next_dagrun_info(**arguments)


class Ours(AirflowPlugin):
    name = "ours"
    timetables = (MorningAfter, Moody)
