"""The text that is stored for a DAG file's import error."""

import re
from collections.abc import Collection, Mapping

from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.stored_secrets import stored_secrets
from airflow_windsock.ingest.error_text import mask_and_truncate

MAX_IMPORT_ERROR = 1000


class ImportErrorTexts:
    """Masks import errors. It remembers the current ones, since masking reads all of Airflow's secrets."""

    def __init__(self) -> None:
        self._masked: dict[str, str] = {}

    def storable(self, reading: Reading, errors: Collection[str], *, error_text: bool) -> Mapping[str, str]:
        """Returns the text that may be stored for each error."""
        if not error_text:
            return {error: _type_of(error) for error in errors}
        # Airflow's masker in this process does not know the secrets that a DAG file has read.
        secrets = stored_secrets(reading) if errors - self._masked.keys() else ()
        self._masked = {error: self._masked.get(error) or _masked(error, secrets) for error in errors}
        return self._masked


def _type_of(error: str) -> str:
    name = error.partition(":")[0]
    return name if re.fullmatch(r"[\w.]{1,200}", name) else "see Airflow for the error"


def _masked(error: str, secrets: Collection[str]) -> str:
    masked = mask_and_truncate(error, secrets) or ""
    return masked if len(masked) <= MAX_IMPORT_ERROR else f"{masked[:MAX_IMPORT_ERROR]}…"
