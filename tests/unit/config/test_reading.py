from datetime import timedelta

import pytest

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.config import Config, read_text
from airflow_windsock.config.lint import warnings

EVERY_KEY = """\
receivers:
  team:
    bell:
    post: {to: a@example.com, from: b@example.com, port: "587"}
    fallback: 911
  911: {bell: {}}
rules:
  - name: outage
    when: dag_failed
    match: {dag_id: "load_*", tag: [prod, finance]}
    exclude:
      run_type: backfill
    per: owner
    distinct: dag_id
    threshold: "5"
    within: 15 minutes
    resolve: recovery
    expire_after: 2d
    settle: 0s
    severity: critical
    notify: [team, 911, team]
metrics: {token: abc}
store: {url: "sqlite:////w.db"}
heartbeat: {url: "https://example.com/ping", every: 5m}
retention: 7d
error_text: no
"""


def test_every_key_reaches_the_configuration(load):
    config = load(EVERY_KEY)

    assert config.rules == (
        Rule(
            name="outage",
            when="dag_failed",
            match=Matcher({"dag_id": ["load_*"], "tag": ["prod", "finance"]}),
            exclude=Matcher({"run_type": ["backfill"]}),
            per=("owner",),
            distinct="dag_id",
            threshold=5,
            within=timedelta(minutes=15),
            resolve="recovery",
            expire_after=timedelta(days=2),
            settle=timedelta(0),
            severity="critical",
            notify=("team", "911"),
        ),
    )
    team = config.receivers["team"]
    post = team.channels["post"]
    assert (list(team.channels), team.fallback) == (["bell", "post"], "911")
    assert (post.to, post.sender, post.port) == (("a@example.com",), "b@example.com", 587)
    assert config.metrics.token.get_secret_value() == "abc"
    assert config.store.url.get_secret_value() == "sqlite:////w.db"
    assert config.heartbeat.url.get_secret_value() == "https://example.com/ping"
    assert (config.heartbeat.every, config.retention) == (timedelta(minutes=5), timedelta(days=7))
    assert config.error_text is False


def test_a_rule_needs_only_a_name_and_a_when(load):
    assert load("rules: [{name: a, when: task_failed}]").rules == (Rule(name="a", when="task_failed"),)


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "---\n", "rules:\nreceivers:\nmetrics:\nstore:\nheartbeat:"]
)
def test_an_empty_file_or_section_means_the_defaults(load, text):
    assert load(text) == Config()


@pytest.mark.parametrize(
    "dag_id", ["007", "1.10", "no", "On", "2024_01", "2024-01-01", "1e3", "0x1F", "1:30", "👩\u200d🔧"]
)
def test_a_value_stays_the_text_that_was_typed(load, dag_id):
    [rule] = load(f"rules:\n- name: {dag_id}\n  when: task_failed\n  match:\n    dag_id: {dag_id}").rules

    assert (rule.name, rule.match.globs) == (dag_id, {"dag_id": (dag_id,)})


def test_a_file_saved_on_windows_reads_the_same(load, tmp_path):
    path = tmp_path / "w.yaml"
    path.write_text(EVERY_KEY, encoding="utf-8-sig", newline="\r\n")

    assert load(read_text(path)) == load(EVERY_KEY)


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(load):
    rules = load("""
        rules:
          - &a {name: a, when: task_failed, threshold: 2}
          - &b {name: b, when: dag_failed, within: 5m}
          - {name: c, <<: [*a, *b]}
    """).rules

    assert rules[2] == Rule(name="c", when="task_failed", threshold=2, within=timedelta(minutes=5))


@pytest.mark.parametrize(
    ("typed", "token"),
    [
        ("${A}", "one"),
        ("x${A}-${A}  # not ${UNSET}", "xone-one"),
        ("$${A} $A $$", "${A} $A $$"),
        ("${YAML}", "a: [${A} #"),
        ("${FROM_FILE}", "abc"),
    ],
)
def test_variables_expand_once_and_only_in_values(load, typed, token):
    config = load(f"metrics:\n  token: {typed}", A="one", YAML="a: [${A} #", FROM_FILE="abc\n")

    assert config.metrics.token.get_secret_value() == token


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ("when: task_failed", "notifies nobody"),
        ("when: task_failed, notify: t, distinct: dag_id, threshold: 2", "counts distinct dag_id"),
        ("when: dag_failed, notify: t, match: {task_id: load}", "needs a task_id"),
    ],
)
def test_a_rule_that_can_never_notify_draws_a_warning(load, keys, warning):
    [text] = warnings(load(f"receivers: {{t: {{bell: }}}}\nrules: [{{name: a, {keys}}}]"))

    assert text.startswith(f'rule "a" {warning}')
