"""Prepares an error's text for the store: masked, short, and in characters that every database accepts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from airflow_windsock.base.credentials import mask_credentials
from airflow_windsock.host import masking
from airflow_windsock.ingest.snapshot import MAX_ERROR, MAX_OUTPUT, UNSTORABLE
from airflow_windsock.reasons.noise import without_noise

if TYPE_CHECKING:  # a failing task would wait for this import
    from airflow_windsock.model.events import Cause

# By name, because these classes move between Airflow's modules.
EXCEPTION_CAUSES: dict[str, "Cause"] = {
    "AirflowTaskTimeout": "timeout",
    "AirflowSensorTimeout": "timeout",
    "TaskDeferralTimeout": "timeout",
    "TaskDeferralError": "trigger",
    "AirflowTaskTerminated": "killed",
}

SEARCHED = 20_000  # characters at each end, far more than are kept: a cut must not part a name from its value
_KEPT = MAX_ERROR // 2 - 25  # at each end, which leaves room for the note between them


def mask_and_truncate(text: str, more_secrets: Iterable[str] = ()) -> str | None:
    """Mask Airflow's secrets and then shorten the text. Half of a secret would not be recognised."""
    return storable(masking.mask(text, more_secrets)) if text else None


def mask_error(text: str, more_secrets: Iterable[str] = ()) -> tuple[str | None, str | None]:
    """Return the error to store and, if that was cut, the error cut only after its noise was removed."""
    masked = masking.mask(text, more_secrets)
    error = storable(masked)
    concise = storable(without_noise(masked)) if len(masked) > MAX_ERROR else error
    return error, None if concise == error else concise


def mask_output(text: str) -> str | None:
    """Mask Airflow's secrets in the end of a command's output, and then shorten it."""
    return storable_output(masking.mask(_last_lines(text, SEARCHED), ())) if text else None


def storable_output(text: str) -> str | None:
    """Mask credentials, and keep the last lines."""
    text = UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", mask_credentials(_last_lines(text, SEARCHED)))
    return _last_lines(text, MAX_OUTPUT) or None


def _last_lines(text: str, limit: int) -> str:
    """Return the end of a text without the line that the cut broke, which may begin with half a secret."""
    text = text.rstrip()
    return text if len(text) <= limit else text[-limit:].split("\n", 1)[-1]


def storable(text: str) -> str | None:
    """Mask credentials, and keep both ends of a long text: it opens with what failed and ends with why."""
    skipped = max(0, len(text) - 2 * SEARCHED)
    text = mask_credentials(text[:SEARCHED] + text[SEARCHED + skipped :])
    text = UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text).strip()
    if len(text) <= MAX_ERROR:
        return text or None
    return f"{text[:_KEPT]}\n[… {skipped + len(text) - 2 * _KEPT:,} characters left out …]\n{text[-_KEPT:]}"
