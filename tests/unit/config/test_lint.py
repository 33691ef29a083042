import pytest

from airflow_windsock.config.lint import warnings

RECEIVERS = "receivers: {team: {bell: }}\n"
RULE = "{name: a, when: task_failed"
PLACES = [
    f"rules: [{RULE}, notify: team, match: MATCH}}]",
    f"rules: [{RULE}, notify: team, exclude: MATCH}}]",
    f"rules: [{RULE}}}]\nroutes: [{{match: MATCH, notify: team}}, {{notify: team}}]",
    f"rules: [{RULE}, notify: team}}]\nmaintenance: [{{name: m, days: sat, match: MATCH}}]",
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("match", "cause"),
    [
        ("{dag_id: load_.*}", "is read as a glob"),
        ("{dag_id: a|b}", "is read as a glob"),
        ("{task_id: load_%}", "is read as a glob"),
        ("{dag_id: a b}", "holds a space"),
        ("{tag: \u201cprod\u201d}", "curly quotes"),
        ("{tag: 'prod, finance'}", "is read as one value"),
        ("{run_type: Manual}", "lower case"),
    ],
)
def test_a_glob_that_would_silently_match_nothing_is_warned_of(load, place, match, cause):
    [warning] = warnings(load(RECEIVERS + place.replace("MATCH", match)))

    assert cause in warning


@pytest.mark.parametrize("match", ["{task_id: group.*}", "{dag_id: 'v[0-9]_?'}", "{error: '*(a|b), ^c*'}"])
def test_an_ordinary_glob_is_not_warned_of(load, match):
    assert list(warnings(load(RECEIVERS + PLACES[0].replace("MATCH", match)))) == []


def test_a_rule_of_failures_that_needs_a_conditions_label_is_warned_of(load):
    [warning] = warnings(load(RECEIVERS + PLACES[0].replace("MATCH", "{file: etl.py}")))

    assert 'needs "file", which no failure has' in warning
