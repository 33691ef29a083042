"""Runs a timeline through the rules, and gives the messages."""

from airflow_windsock.alerts.messages import AnyMessage
from airflow_windsock.alerts.policy import Policy
from airflow_windsock.alerts.replay import Replay, in_order
from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.alerts.rules import Rule
from tests.support.timeline import at, minute_of


class TimedMessage:
    """A message, with its time in minutes."""

    def __init__(self, message):
        self.message = message
        self.minute = minute_of(message.at)
        self.brief = (self.minute, message.kind)

    def __getattr__(self, name):
        return getattr(self.message, name)


def rule(name="rule", **keys):
    return Rule(**{"name": name, "when": "task_failed", "notify": ("team",)} | keys)


def replay(events, rules, until):
    """The openings and closings alone."""
    return list(Replay(Rulebook(Policy(rules=tuple(rules)))).run(in_order(events), until))


def notified(events, policy=None, *, until=3000, silent=False, **keys):
    """Under one rule with these keys, unless there is a policy."""
    rulebook = Rulebook(policy or Policy(rules=(rule(**keys),)))
    steps = Replay(rulebook, messages=True).run(in_order(events), at(until))
    messages = [TimedMessage(step) for step in steps if isinstance(step, AnyMessage)]
    return [message for message in messages if silent or not getattr(message, "silent", False)]
