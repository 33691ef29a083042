"""`windsock replay`, from the start of the command to its last line."""

import json

from benchmarks import commands, intake, mixes, outcomes, rules

DAYS = 10
KEYS = (
    *("kind", "state", "dag_id", "run_id", "run_key", "run_type", "at", "run_at", "task_id", "attempt"),
    *("owners", "tags", "pool", "queue", "operator", "duration", "error", "error_type", "cause"),
)


def measure(bench):
    peer = intake.of_alertmanager(bench)
    mix, rate = _replay(bench, outcomes.events(bench.fleet, DAYS))
    yield peer.row(f"events a second in `replay` ({mix})", rate, share=1)
    mix, rate = _replay(bench, mixes.storm(bench.fleet, bench.scaled(mixes.STORM_EVENTS)))
    yield peer.row(f"the same in a storm ({mix})", rate)


def _replay(bench, events):
    folder, mix = bench.folder(), mixes.Mix()
    (folder / "windsock.yaml").write_text(rules.text())
    with (folder / "events.jsonl").open("w") as file:
        file.writelines(map(line, mix.of(events)))
    ran = commands.windsock("replay", file.name, "--config", folder / "windsock.yaml", "--json")
    assert '"opened"' in ran.output
    return mix, mix["events"] / ran.seconds


def line(event):
    keys = {key: value for key in KEYS if (value := getattr(event, key)) is not None}
    return json.dumps(keys, default=lambda time: time.isoformat()) + "\n"
