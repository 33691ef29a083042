"""`windsock replay`, from the start of the command to its last line."""

import json
from statistics import median

from benchmarks import alertmanager_rate, commands, mixes, outcomes, rules

DAYS = 10
NO_RULES = "rules: []"
KEYS = (
    *("kind", "state", "dag_id", "run_id", "run_key", "run_type", "at", "run_at", "task_id", "attempt"),
    *("owners", "tags", "pool", "queue", "operator", "duration", "error", "error_type", "cause"),
)


def measure(bench):
    peer = alertmanager_rate.of_alertmanager(bench)
    yield peer.own_row()
    file, mix = _write(bench, outcomes.events(bench.fleet, DAYS))
    yield peer.row(f"events a second in `replay` ({mix})", _rate(file, mix, rules.text()), share=1)
    yield peer.row("the same with no rules", _rate(file, mix, NO_RULES))
    file, mix = _write(bench, mixes.storm(bench.fleet, bench.scaled(mixes.STORM_EVENTS)))
    yield peer.row(f"the same in a storm ({mix})", _rate(file, mix, rules.text()))


def _write(bench, events):
    file, mix = bench.folder() / "events.jsonl", mixes.Mix()
    with file.open("w") as stream:
        stream.writelines(map(line, mix.of(events)))
    return file, mix


def _rate(file, mix, config):
    config_file = file.with_name("windsock.yaml")
    config_file.write_text(config)
    runs = [
        commands.windsock("replay", file, "--config", config_file, "--json")
        for _ in range(alertmanager_rate.ROUNDS)
    ]
    assert ('"opened"' in runs[0].output) == (config != NO_RULES)
    return mix["events"] / median(ran.seconds for ran in runs)


def line(event):
    keys = {key: value for key in KEYS if (value := getattr(event, key)) is not None}
    return json.dumps(keys, default=lambda time: time.isoformat()) + "\n"
