"""Runs a timeline through the rules, and gives the messages."""

from airflow_windsock.alerts.messages import Message
from airflow_windsock.alerts.replay import Replay, in_order
from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.alerts.rules import Rule
from tests.support.timeline import at, minute_of


class Told:
    """A message, with its time in minutes."""

    def __init__(self, message):
        self.message = message
        self.minute = minute_of(message.at)
        self.brief = (self.minute, message.kind)

    def __getattr__(self, name):
        return getattr(self.message, name)


def told(events, *, until=3000, silent=False, **rule):
    rulebook = Rulebook([Rule(**{"name": "rule", "when": "task_failed", "notify": ("team",)} | rule)])
    steps = Replay(rulebook, messages=True).run(in_order(events), at(until))
    return [Told(step) for step in steps if isinstance(step, Message) and (silent or not step.silent)]
