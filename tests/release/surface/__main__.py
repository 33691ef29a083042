"""`python -m tests.release.surface FOLDER` writes a file for each part of the surface."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def main(target, home):
    # Airflow reads its settings when it is first imported.
    for name in [name for name in os.environ if name.startswith(("AIRFLOW", "WINDSOCK"))]:
        del os.environ[name]
    os.environ.update(AIRFLOW_HOME=str(home), AIRFLOW__WINDSOCK__INGEST_KEY="a key that only this test uses")
    os.environ.update(AIRFLOW__CORE__FERNET_KEY="")  # as when the store was frozen
    from tests.release.surface import declared, observed, python

    with observed.Install(home) as install:
        parts = {
            "python": python.names,
            "airflow": python.known_to_airflow,
            "yaml": declared.yaml_keys,
            "commands": declared.commands,
            "stored": declared.stored_json,
            "metrics": install.metrics,
            "api": install.api,
            "routes": install.routes,
            "json": install.json_outputs,
            "messages": install.messages,
            "saved-config": install.saved_config,
        }
        target.mkdir(parents=True)
        for name, facts in parts.items():
            text = "".join(f"{fact}\n" for fact in sorted(set(facts())))
            (target / f"{name}.txt").write_text(text, encoding="utf-8")


with TemporaryDirectory() as temporary:
    main(Path(sys.argv[1]), Path(temporary))
