from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import naive_rules, strategies
from tests.support.dispatching import replay
from tests.support.timeline import at


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(strategies.timelines, strategies.rules, st.sampled_from([20, 29, 45, 1000]).map(at))
def test_the_engine_agrees_with_the_plain_statement_of_a_rule(events, rule, until):
    changes = list(replay(events, [rule], until))

    found = Counter((c.at, c.kind, tuple(c.labels.items()), c.count, c.reason) for c in changes)
    assert found == Counter(naive_rules.changes(events, rule, until))
    assert [change.at for change in changes] == sorted(change.at for change in changes)
