"""The examples for Docker Compose and Helm, as far as they can be checked with neither."""

import re
from pathlib import Path

import yaml

from airflow_windsock.config import parse
from airflow_windsock.config.lint import warnings
from airflow_windsock.notifiers.registry import channel_types

EXAMPLES = Path(__file__).parents[2] / "examples"
COMPOSE = EXAMPLES / "compose"
CHANNELS = {name: channel.settings_type for name, channel in channel_types().items()}


def test_compose_mounts_only_what_exists():
    services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"].values()
    sources = [volume.partition(":")[0] for service in services for volume in service.get("volumes", ())]

    assert "../../monitoring/grafana-dashboard.json" in sources
    assert [source for source in sources if not (COMPOSE / source).exists()] == []


def test_the_compose_configuration_is_sound_and_prometheus_has_its_token():
    config = parse((COMPOSE / "windsock.yaml").read_text(), "windsock.yaml", CHANNELS, {})
    [job] = yaml.safe_load((COMPOSE / "prometheus.yml").read_text())["scrape_configs"]

    assert list(warnings(config)) == []
    assert job["authorization"]["credentials"] == config.metrics.token.get_secret_value()


def test_the_helm_configuration_is_sound_with_the_variables_of_its_secret():
    text = (EXAMPLES / "helm" / "values.yaml").read_text()
    files = yaml.safe_load(yaml.safe_load(text)["extraConfigMaps"]["windsock"]["data"])
    secret = dict.fromkeys(re.findall(r"--from-literal=(\w+)", text), "https://example.com/hook")

    assert list(warnings(parse(files["windsock.yaml"], "windsock.yaml", CHANNELS, secret))) == []
