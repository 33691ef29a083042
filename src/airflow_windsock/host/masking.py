"""Masks the secrets that Airflow knows in this process, which are only those that the process has read."""

import os
import re
from collections.abc import Iterable
from importlib import import_module

from airflow_windsock.base.credentials import despite_colours, mask_secrets, secrets_among
from airflow_windsock.host.version import airflow_version


def mask(text: str, more_secrets: Iterable[str] = ()) -> str:
    """Mask those secrets, `more_secrets`, and the environment variables that have a secret's name."""
    secrets = [*more_secrets, *secrets_among(os.environ)]
    maskers = [import_module(module)._secrets_masker() for module in _masker_modules()]
    # Airflow's masker finds a secret only as it was typed. It keeps each as an escaped pattern.
    patterns = (pattern for masker in maskers for pattern in tuple(masker.patterns))
    secrets += (re.sub(r"(?s)\\(.)", r"\1", pattern) for pattern in patterns)

    def mask_all(text: str) -> str:
        text = mask_secrets(text, secrets)
        for masker in maskers:  # a deployment may have a masker of its own
            text = masker.redact(text)
        return text

    return despite_colours(mask_all, text)


def _masker_modules() -> tuple[str, ...]:
    if airflow_version() >= (3, 1):
        # The task SDK and the core each keep secrets of their own.
        return "airflow.sdk._shared.secrets_masker", "airflow._shared.secrets_masker"
    if airflow_version() >= (3, 0):
        return ("airflow.sdk.execution_time.secrets_masker",)
    return ("airflow.utils.log.secrets_masker",)
