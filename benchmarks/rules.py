"""A hundred rules, as a platform team and the fleet's twenty teams might have written them."""

import yaml

from benchmarks.fleet import KINDS, TEAMS

# fmt: off
_PLATFORM = {
    "outage": {"when": "dag_failed", "distinct": "dag_id", "threshold": 15, "within": "15m", "per": [],
               "severity": "critical"},
    "shared-error": {"when": "task_try_failed", "per": ["fingerprint"], "distinct": "dag_id", "threshold": 8},
    "database-down": {"when": "task_try_failed", "match": {"error": "*connection to server*failed*"},
                      "per": [], "threshold": 10, "within": "10m", "severity": "critical"},
    "throttled": {"when": "task_retried", "match": {"error": ["*429*", "*rate limit*"]}, "per": ["owner"],
                  "threshold": 3},
    "out-of-memory": {"when": "task_try_failed", "match": {"error": "*OOMKilled*"}, "per": ["queue"],
                      "threshold": 3},
    "access-denied": {"when": "task_failed", "match": {"error": "*AccessDenied*"}, "per": ["owner"]},
    "deadlocks": {"when": "task_try_failed", "match": {"error_type": "Deadlock*", "pool": "warehouse"},
                  "per": ["pool"], "threshold": 3, "within": "30m"},
    "lost-workers": {"when": "task_try_failed", "match": {"cause": ["lost_worker", "killed"]},
                     "per": ["queue"], "threshold": 3},
    "timeouts": {"when": "task_failed", "match": {"cause": "timeout"}, "per": ["operator"], "threshold": 2},
    "pool-trouble": {"when": "task_retried", "per": ["pool"], "threshold": 20, "within": "30m"},
    "tier-one": {"when": "dag_failed", "match": {"tag": "tier1"}, "exclude": {"tag": "staging"},
                 "severity": "critical"},
    "failing-share": {"when": "dag_failed", "rate": "25%", "min_outcomes": 50, "per": []},
    "spark-share": {"when": "task_failed", "match": {"operator": "Spark*"}, "rate": "5%", "per": ["queue"]},
}
# fmt: on

# Apart from the hundred, since conditions are found in Airflow's tables and not in events.
CONDITIONS = """
rules:
  - {name: missed, when: dag_missed}
  - {name: late, when: dag_late, after: 2h}
  - {name: published-late, when: task_late, match: {task_id: publish}, by: "07:00"}
  - {name: slow, when: dag_slow, longer_than: 3x}
  - {name: slow-task, when: task_slow, longer_than: 3x}
  - {name: stuck, when: task_stuck}
  - {name: broken-file, when: import_error}
  - {name: paused, when: dag_auto_paused}
  - {name: stale, when: asset_stale, for: 1d}
  - {name: down, when: scheduler_down}
"""


def config(channels=None, **sections):
    """As windsock.yaml has it. Each receiver gets the same `channels`."""
    receivers = {name: dict(channels or {"console": None}) for name in ("on-call", *TEAMS)}
    return {"receivers": receivers, "rules": list(_rules()), **sections}


def text(channels=None, **sections):
    return yaml.safe_dump(config(channels, **sections), sort_keys=False)


def _rules():
    for name, rule in _PLATFORM.items():
        yield {"name": name, **rule, "notify": "on-call"}
    for kind in KINDS:
        rule = {"when": "task_failed", "match": {"dag_id": f"*_{kind}_*"}, "distinct": "owner"}
        yield {"name": f"{kind}-jobs", **rule, "threshold": 4, "per": ["tag"], "notify": "on-call"}
    for number, team in enumerate(TEAMS):
        for name, rule in _of_team(number, team).items():
            yield {"name": f"{team}-{name}", **rule, "notify": team}


def _of_team(number, team):
    """Four for each team. Every failure in production opens or joins an alert."""
    own = {"owner": team} if number % 2 else {"dag_id": f"{team}_*"}
    per_task = {"per": ["dag_id", "task_id"]}
    streak = {"when": "dag_failed", "match": own, "consecutive": 3, "severity": "critical"}
    rate = {"when": "task_failed", "match": own, "rate": "3%", "within": "6h", "per": ["owner"]}
    checks = {"when": "task_failed", "match": own | {"task_id": ["validate", "check_*"]}, **per_task}
    bugs = {"when": "task_try_failed", "match": own | {"error_type": ["KeyError", "ValueError"]}}
    spread = {"when": "dag_failed", "match": own, "distinct": "dag_id", "threshold": 3, "per": ["owner"]}
    return {
        "failures": {"when": "task_failed", "match": own | {"tag": "prod"}},
        "flaky": {"when": "task_retried", "match": own, "threshold": 3, "within": "1d", **per_task},
        **({"rate": rate} if number % 4 == 0 else {"streak": streak}),
        **({"checks": checks}, {"bugs": bugs | {"per": ["fingerprint"]}}, {"spread": spread})[number % 3],
    }
