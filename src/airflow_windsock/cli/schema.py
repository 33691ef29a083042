"""The `schema` command prints the JSON Schema of windsock.yaml."""

import json


def schema() -> None:
    """Print the configuration's JSON Schema, for editors."""
    from airflow_windsock.config.schema import json_schema
    from airflow_windsock.notifiers.registry import channel_types

    channels = {name: channel.settings_type for name, channel in channel_types().items()}
    print(json.dumps(json_schema(channels), indent=2))
