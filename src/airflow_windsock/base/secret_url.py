"""Defines the type of a setting whose URL is itself a secret, such as a webhook's."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

WEB_ADDRESS = re.compile(r"https?://(?!/)[^\s\x00-\x1f\x7f-\x9f]+", re.IGNORECASE)


def _web_address(url: SecretStr) -> SecretStr:
    value = url.get_secret_value().strip()  # one read from a file often ends in a line break
    if not WEB_ADDRESS.fullmatch(value):
        raise ValueError(
            "this is not a web address. Start it with https:// or http://, and write a space as %20."
        )
    return SecretStr(value)


SecretUrl = Annotated[SecretStr, AfterValidator(_web_address)]
