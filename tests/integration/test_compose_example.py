import shutil
from pathlib import Path

import yaml

from tests.support.processes import program, run

ROOT = Path(__file__).parents[2]


def test_docker_compose_accepts_the_stack():
    output = run([program("docker-compose"), "--file", ROOT / "examples/compose/compose.yaml", "config"])

    assert yaml.safe_load(output)["services"].keys() == {
        "airflow",
        "postgres",
        "mail",
        "prometheus",
        "grafana",
    }


def test_promtool_accepts_the_prometheus_file_beside_its_rules(tmp_path):
    for file in ("examples/compose/prometheus.yml", "monitoring/prometheus-rules.yaml"):
        shutil.copy(ROOT / file, tmp_path)

    assert "1 rule files found" in run([program("promtool"), "check", "config", tmp_path / "prometheus.yml"])
