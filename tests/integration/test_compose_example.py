import shutil
from pathlib import Path

from tests.support.processes import program, run

ROOT = Path(__file__).parents[2]


def test_promtool_accepts_the_prometheus_file_beside_its_rules(tmp_path):
    for file in ("examples/compose/prometheus.yml", "monitoring/prometheus-rules.yaml"):
        shutil.copy(ROOT / file, tmp_path)

    assert "1 rule files found" in run([program("promtool"), "check", "config", tmp_path / "prometheus.yml"])
