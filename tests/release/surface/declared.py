"""The parts of the surface that have a schema of their own."""

import json

from pydantic.json_schema import GenerateJsonSchema
from typer.main import get_command
from typer.testing import CliRunner

from airflow_windsock.cli import app
from tests.release.stored_types import CODECS, STORED_VALUES
from tests.release.surface.facts import REQUIRES, of_default, of_schema


def yaml_keys():
    schema = json.loads(CliRunner().invoke(app, ["schema"], catch_exceptions=False).stdout)
    return of_schema("yaml", schema, schema)


def commands(path="windsock", command=None):
    command = command or get_command(app)
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        # An argument is known by its place, whatever Python calls it.
        for name in [f"ARGUMENT{arguments.index(each) + 1}"] if each in arguments else each.opts:
            yield f"{path} {name}"
            yield f"{path} {name} takes {'no value' if getattr(each, 'is_flag', False) else 'a value'}"
            yield from of_default(f"{path} {name}", each.default or None)
            if each.nargs == -1 or each.multiple:
                yield f"{path} {name} repeats"
            if each.required:
                yield f"{path}{REQUIRES}{name}"
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", each)


def stored_json():
    """A value that equals its default is not stored, so a changed default would change stored values."""
    for name, codec in (CODECS | {f"note {note._name}": note._codec for note in STORED_VALUES}).items():
        schema = GenerateJsonSchema().generate(codec.schema)
        yield from of_schema(name, schema, schema)
