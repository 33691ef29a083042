"""Random rules and events from a small world, so that they collide often."""

from hypothesis import strategies as st

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.rules import Rule
from tests.support.timeline import event, minutes

matchers = st.sampled_from(
    [None] * 5
    + [
        Matcher(globs)
        for globs in ({"dag_id": ["a"]}, {"tag": ["p*", "x"]}, {"tag": ["*"], "task_id": ["t?"]})
    ]
)

rules = st.builds(
    Rule,
    name=st.just("rule"),
    when=st.sampled_from(["task_failed", "task_try_failed", "task_retried", "dag_failed"]),
    match=matchers,
    exclude=matchers,
    per=st.sampled_from([("dag_id",), (), ("tag",), ("dag_id", "task_id"), ("run_id", "pool")]),
    threshold=st.sampled_from([1, 1, 2, 3]),
    within=st.sampled_from([2, 5, 30]).map(minutes),
    distinct=st.sampled_from([None, None, None, "dag_id", "tag"]),
    resolve=st.sampled_from([None, "recovery", "quiet"]),
    expire_after=st.sampled_from([4, 15, 600]).map(minutes),
    settle=st.sampled_from([0, 3]).map(minutes),
    notify=st.just(("team",)),
)


def events(random, count):
    """Drawn with plain `random`, which is many times faster than a strategy for each field."""
    drawn = []
    for _ in range(count):
        run = random.randrange(3)
        labels = {
            "run": run,
            "dag_id": random.choice("aab"),
            "run_key": random.choice(["1", "1", "1", "2"]),
            "run_type": "backfill" if run == 1 else "scheduled",
            "attempt": random.randint(1, 3),
            "tags": random.choice([(), ("prod",), ("prod", "finance")]),
        }
        if random.random() < 0.3:
            state, labels["kind"] = random.choice(["success", "success", "failed"]), "dag"
        else:
            state = random.choice(["success", "success", "failed", "failed", "retry", "skipped"])
            labels |= {
                "task_id": random.choice(["t1", "t1", "other"]),
                "map_index": random.choice([-1, -1, 0]),
            }
        drawn.append(event(state, random.randrange(30), **labels))
    return drawn


timelines = st.builds(events, st.randoms(use_true_random=True), st.integers(1, 40))
