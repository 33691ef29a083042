from airflow_windsock.host.version import is_airflow_3

RULES = """
receivers: {team: {console: }}
rules:
  - {name: a, when: dag_late, by: "07:00", timezone: Asia/Tokyo, notify: team}
  - {name: b, when: task_slow, longer_than: 3x, notify: team}
  - {name: c, when: dag_failed, consecutive: 3, notify: team}
  - {name: d, when: task_failed, rate: 20%, notify: team}
  - {name: e, when: task_late, after: sla, notify: team}
"""


def test_check_shows_each_rules_settings_and_warns_where_airflow_has_no_sla(windsock, config):
    config.write_text(RULES)

    output = windsock("check").output

    for settings in ("07:00 Asia/Tokyo", "3x its median", "3 in a row in 35d", "20% of 10 or more in 1h"):
        assert settings in output
    assert ("Airflow 3 has none" in output) == is_airflow_3()
