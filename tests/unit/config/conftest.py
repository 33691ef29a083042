from textwrap import dedent

import pytest
from pydantic import Field, SecretStr

from airflow_windsock.config import ConfigError, parse
from airflow_windsock.notifiers.channel import Settings


class Bell(Settings):
    pass


class PostChannel(Settings):
    to: tuple[str, ...]
    sender: str | None = Field(default=None, alias="from")
    port: int = 25
    password: SecretStr | None = None


@pytest.fixture(scope="session")
def load():
    def load(text, **environ):
        return parse(dedent(text).removeprefix("\n"), "w.yaml", {"bell": Bell, "post": PostChannel}, environ)

    return load


@pytest.fixture(scope="session")
def problems(load):
    def problems(text, **environ):
        with pytest.raises(ConfigError) as caught:
            load(text, **environ)
        return str(caught.value).splitlines()

    return problems
